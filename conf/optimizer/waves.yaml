defaults:
  - /library/optimizer/waves@_here_
