"""Tables, figures and terminal summaries."""
