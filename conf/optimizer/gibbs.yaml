defaults:
  - /library/optimizer/gibbs@_here_
