# @package _global_
# Tables 2 to 5, and Figure 3.
defaults:
  - override /protocol: paper

n_seeds: 10
optimizer:
  tolerance: 0
hydra:
  sweeper:
    params:
      dataset: ishigami_b005,otl,piston,airfoil,ccpp,concrete
      model: mixed,mlp
