# @package _global_
defaults:
  - /library/model/nam@_global_
