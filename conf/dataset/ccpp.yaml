defaults:
  - /library/dataset/ccpp@_here_
