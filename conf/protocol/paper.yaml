# @package _global_
# The budget of the reproduction. The paper's network for its three tables is in conf/tables/paper.
optimizer:
  max_steps: ${choose:${optimizer.name},{lm:100,bfgs:4000,adam:20000,optax:20000},null}
