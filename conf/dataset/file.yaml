defaults:
  - /library/dataset/file@_here_
