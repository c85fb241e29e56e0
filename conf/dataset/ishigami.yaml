defaults:
  - uqtestfun
  - _self_

name: Ishigami
parameters:
  a: 7.0
  b: 0.1
