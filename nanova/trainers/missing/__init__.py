"""Mixture models of dependent inputs, from which missing inputs are integrated out."""
