"""Training the product network: kernels, least squares and Gibbs sampling, weighed by held-out errors."""
