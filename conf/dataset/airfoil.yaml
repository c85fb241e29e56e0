defaults:
  - /library/dataset/airfoil@_here_
