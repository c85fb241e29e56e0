defaults:
  - uqtestfun
  - _self_

name: Piston
