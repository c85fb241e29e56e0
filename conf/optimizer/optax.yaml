defaults:
  - /library/optimizer/optax@_here_
