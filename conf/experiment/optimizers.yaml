# @package _global_
# Test error against time, at each optimizer's default budget.
n_seeds: 3
decompose: false
test_curve: true
optimizer:
  tolerance: 0
hydra:
  sweeper:
    params:
      dataset: ishigami
      model: mixed
      optimizer: adam,bfgs,lm
