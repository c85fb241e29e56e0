# @package _global_
defaults:
  - /paper/mixed/airfoil@_global_
