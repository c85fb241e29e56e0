"""Terms and indices from the integrals of a network."""
