defaults:
  - /library/optimizer/lm@_here_
