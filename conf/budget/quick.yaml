# @package _global_
# Enough to exercise every path, and far too little for the paper's errors.
n_seeds: ${choose:${hydra:runtime.choices.experiment},{widths:1,noise:1,product:1},2}
dataset:
  n_samples: 500
optimizer:
  max_steps: ${choose:${optimizer.name},{lm:6,bfgs:100,adam:500,optax:500,auto:24}}
