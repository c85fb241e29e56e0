defaults:
  - /library/dataset/uqtestfun@_here_
