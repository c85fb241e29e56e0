"""The paper's network with its jets and optimizers, and the paper's two baselines. All are in JAX."""
