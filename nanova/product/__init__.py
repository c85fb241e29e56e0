"""The product network, whose terms and their variances have closed forms."""
