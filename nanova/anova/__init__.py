"""The functional ANOVA of a network: its terms and their Sobol indices. Start with `decomposition`."""
