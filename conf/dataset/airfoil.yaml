source: uci
name: airfoil
n_samples: null  # Every row.
noise: 0.0
