"""Least-squares training: one objective, one early-stopping loop, one optimizer per file."""
