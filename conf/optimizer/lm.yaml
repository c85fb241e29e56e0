name: lm
max_steps: 100
patience: 50
tolerance: 5e-5
l2: 0.0
first_rows: 2000  # More rows join when the unused ones are fitted clearly worse.
