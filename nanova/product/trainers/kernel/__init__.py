"""Gaussian processes whose kernels are products over the inputs, so that their fits are product networks."""
