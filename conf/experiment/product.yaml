# @package _global_
# Beyond the paper: the product network's columns in Tables 1, 3, 4 and 5.
n_seeds: 10
hydra:
  sweeper:
    params:
      dataset: ishigami,ishigami_b005,otl,piston,airfoil,ccpp,concrete
      model: product
      optimizer: auto
