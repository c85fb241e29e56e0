"""Export a fitted model as source code in another language."""
