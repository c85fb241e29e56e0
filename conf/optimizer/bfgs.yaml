defaults:
  - /library/optimizer/bfgs@_here_
