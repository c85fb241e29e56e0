# @package _global_
activation: rep
model:
  width: 16
  hidden_layers: 1
optimizer:
  l2: 1e-7
