# @package _global_
# Table 1 and Figure 2.
defaults:
  - override /protocol: paper

n_seeds: 10
optimizer:
  tolerance: 0
hydra:
  sweeper:
    params:
      dataset: ishigami
      model: mixed
