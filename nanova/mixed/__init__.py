"""The paper's mixed-derivative network and its two baselines, with their optimizers. They run in JAX."""
