model:
  name: mlp
  width: 3
  hidden_layers: 1
  n_starts: 1
activation: sigmoid
optimizer:
  name: lm
  max_steps: 2
  patience: 50
  tolerance: 0.0
  l2: 0.0
  first_rows: 2000
dataset:
  name: Ishigami
  n_samples: 60
  noise: 0.0
  source: simulator
  dimension: null
  parameters:
    a: 7.0
    b: 0.05
seed: 0
n_seeds: 1
max_order: 1
decompose: true
test_curve: false
refit: false
output_dir: out/runs/accuracy/ishigami_b005-mlp/seed-0
tracking:
  uri: null
  experiment: small
