source: uci
name: ccpp
n_samples: null  # Every row.
noise: 0.0
