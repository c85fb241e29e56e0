name: adam
max_steps: 20000
patience: 10000
tolerance: 5e-5
l2: 0.0
learning_rate: 1e-2
batch_size: 250
