defaults:
  - /library/optimizer/auto@_here_
