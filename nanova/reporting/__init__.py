"""Tables, figures and text, in the data's own names and units."""
