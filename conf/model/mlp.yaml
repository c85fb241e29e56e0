# @package _global_
defaults:
  - /library/model/mlp@_global_
