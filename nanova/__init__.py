"""Neural-ANOVA: main effects, interactions and Sobol indices from a network whose integrals are exact."""
