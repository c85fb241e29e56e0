"""Penalised least squares of growing rank, for targets without noise."""
