# @package _global_
defaults:
  - /tables/paper/mixed/airfoil@_global_
