source: uci
name: concrete
n_samples: null  # Every row.
noise: 0.0
