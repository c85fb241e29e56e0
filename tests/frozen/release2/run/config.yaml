model:
  name: product
  fit_order: 1
  measure: auto
  rank: null
  basis: auto
  tails: auto
  keep_rows: true
activation: sigmoid
optimizer:
  name: lm
  max_steps: 400
  patience: 50
  tolerance: 1.0e-07
  l2: 0.0
  first_rows: 2000
dataset:
  name: file
  n_samples: null
  noise: 0.0
  decimal: null
  encoding: null
  sheet: null
  missing_values: []
  source: file
  path: table.csv
  target: y
  curve: false
  link: null
  weight: null
  monotone: []
  inputs: []
  drop: []
  categorical: []
  distributions: []
  groups: []
  split_by: null
  split_time: null
  test: null
seed: 0
n_seeds: 1
max_order: null
decompose: true
test_curve: false
refit: true
output_dir: run
tracking:
  uri: null
  experiment: nanova
# nanova wrote these files (SHA-256), and replaces no others:
# e5621c5eec19815ec29767c946740049b397429be678568e8f75729d3e4cea64  report.html
# 9fa98ddafcab725e37180328a35ad65337542c41e1d798711de66b523f021a35  figures/learning_curve.csv
# 6310a1ecc697e4e0b4144539287697f524305d1fae71ce68b33a45f2c545d2a9  figures/learning_curve.png
# 2451a5fe620d94904a0604a6284865c5435059190b76dd6bb6acf967d1ca4016  figures/predictions.csv
# bcfff3d83c0cf1ab5a70c5a89e9cad3b0ff57a109efb73ac61f5aca95524f481  figures/predictions.png
# 6e49c357ec4667f97f89d864aa2cd672a687d327ef86fc84f1b312520e5a40b2  figures/indices.csv
# ec456c90c606dbe4325782f9935797856bc86c9f416cc3123ee052f103158075  figures/indices.png
# e78a0cbb2b3395d5f402623b46e1fcab3608470852bcd4e0a851bda630cc4df6  figures/main_effects.csv
# e41df07225d850d546b9cb532ca77580d9b1198e9b1acbf7d65462773f40cc67  figures/main_effects.png
# 2fab16ee76e7eba8dcfe8bc12e798e404c6ccc3d06bfbaf6038bd1cd65f1e46a  model.nanova
# 6dcaf305f8f4d3beb7559a9fb4a45cd8dcc9ee806e252e9ddcc31c7e7ab2e61f  rmse.csv
# 005518027846dc9d72b9a6b1f42c4e4b07bbbe7102869cac5d01621428f606c9  terms.csv
# 7f11ba4de6807c20b40df70dd4ef7d67c15d0b502d8c5736a2c6609f493a3b6b  inputs.csv
# b283132e46698c3cd8c8d4de56f60cef03cd794280c37cadb6247551d5110764  orders.csv
# 9b194189d377d44e49175186443352fc2805f2e7357597cf066be1c3e50747ea  missing.csv
# 380230044507ef373e98382b6f317f9b6a9c18f91b9f2e480a5f978e7d356648  runs.csv
