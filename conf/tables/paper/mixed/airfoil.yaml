# @package _global_
activation: rep
model:
  width: 16
  hidden_layers: 1
  measure: box
  anchor: 0.1  # Not in the paper.
  anchor_order: 1
  n_starts: ${choose:${hydra:runtime.choices.budget},{quick:1},null}
optimizer:
  l2: 1e-7
