"""Block Gibbs sampling, in several chains whose mean is compressed."""
