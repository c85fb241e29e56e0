"""Questions to a fitted model: other conditions, probabilities, the optimum and the next runs."""
