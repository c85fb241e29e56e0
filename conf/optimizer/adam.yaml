defaults:
  - /library/optimizer/adam@_here_
