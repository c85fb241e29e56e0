# @package _global_
defaults:
  - override /optimizer: auto

model:
  name: product
  fit_order: null  # Fit interactions of at most this many inputs. 1 is an additive model.
  measure: auto  # Declared distributions, or else training values. Or choose: data, box.
  rank: null  # null is chosen from the rows, as is each auto below.
  basis: auto  # polynomial, cosine
  tails: auto  # Of the noise: normal, student.
