"""Experiments and sweeps with Hydra: `nanova train`, and the reproduction of the paper."""
