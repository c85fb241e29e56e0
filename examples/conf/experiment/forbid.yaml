# @package _global_
# Learn a function of one's own, without its interaction of a and c.
defaults:
  - override /dataset: function

dataset:
  function: examples.research.simulator
  distributions: ["a=uniform(-1, 1)", "b=uniform(-1, 1)", "c=uniform(-1, 1)"]
  n_samples: 2000
model:
  width: [16, 8]
penalty:
  _target_: examples.research.forbid
  _partial_: true
  inputs: [a, c]
  weight: 100.0
