"""Training the product network: least squares for noise-free targets, Gibbs sampling for noisy ones."""
