defaults:
  - /library/dataset/concrete@_here_
