"""The joint distribution of inputs that depend on each other: a mixture of Gaussians over their scores."""
