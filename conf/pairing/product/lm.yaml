# @package _global_
defaults:
  - /library/pairing/product/lm@_global_
