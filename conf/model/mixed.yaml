# @package _global_
defaults:
  - /library/model/mixed@_global_
