"""Block Gibbs sampling of a product network, for noisy targets."""
