name: bfgs
max_steps: 4000
patience: 1000
l2: 0.0
