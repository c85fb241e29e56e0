defaults:
  - uqtestfun
  - _self_

name: OTLCircuit
