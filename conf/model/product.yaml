# @package _global_
defaults:
  - /library/model/product@_global_
