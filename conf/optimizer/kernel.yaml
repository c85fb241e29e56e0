defaults:
  - /library/optimizer/kernel@_here_
