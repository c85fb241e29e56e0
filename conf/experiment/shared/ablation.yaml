# @package _global_
n_seeds: 5
decompose: false
optimizer:
  tolerance: 0
  max_steps: ${choose:${optimizer.name},{lm:40,bfgs:400,adam:4000}}
