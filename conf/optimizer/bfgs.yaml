name: bfgs
max_steps: 4000
patience: 1000
tolerance: 5e-5
l2: 0.0
