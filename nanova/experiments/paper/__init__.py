"""The tables and figures of Limmer, Udluft & Otte (arXiv:2408.12319), measured beside the published ones."""
