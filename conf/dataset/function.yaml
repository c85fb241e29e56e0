defaults:
  - /library/dataset/function@_here_
