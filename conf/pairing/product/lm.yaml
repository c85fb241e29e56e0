# @package _global_
optimizer:
  max_steps: 400  # Over all ranks.
  tolerance: 1e-7  # No more units are added below this validation RMSE.
