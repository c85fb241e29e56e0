"""What every other package speaks of: errors, settings, progress, and subsets of inputs."""
