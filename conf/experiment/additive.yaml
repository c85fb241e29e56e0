# @package _global_
# The NAM columns of Tables 3 and 5. A NAM has too many parameters for the other optimizers.
n_seeds: 10
optimizer:
  tolerance: 0
hydra:
  sweeper:
    params:
      dataset: ishigami_b005,otl,piston,airfoil,ccpp,concrete
      model: nam
      optimizer: adam
