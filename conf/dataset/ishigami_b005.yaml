# The paper's Tables 4 and 5 match b = 0.05, though its text says 0.1.
defaults:
  - ishigami
  - _self_

parameters:
  b: 0.05
