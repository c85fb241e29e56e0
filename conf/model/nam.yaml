# @package _global_
defaults:
  - override /optimizer: adam  # A network per input makes too many parameters for a full matrix.

activation: relu
model:
  name: nam
  width: 32
  hidden_layers: 2
  n_starts: null
optimizer:
  l2: 1e-6
