name: bfgs
max_steps: 5000
patience: 1000
l2: 0.0
