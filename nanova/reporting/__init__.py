"""Tables, figures, the page and console text, all drawn from a fitted model."""
