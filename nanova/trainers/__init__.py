"""Training of the product network: three trainers, and the stacked ensemble of their fits."""
