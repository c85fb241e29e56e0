"""Gaussian processes with an ANOVA kernel, whose posterior mean is a product network."""
