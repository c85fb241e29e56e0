"""Hydra configs, shipped as the package `nanova.conf`."""
