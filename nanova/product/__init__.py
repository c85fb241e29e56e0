"""The product network, whose ANOVA terms and their variances have closed forms. Start with `network`."""
