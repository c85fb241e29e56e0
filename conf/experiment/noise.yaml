# @package _global_
# Figure 4: noise on the training targets × activations.
defaults:
  - /experiment/shared/ablation@_global_
  - _self_

hydra:
  sweeper:
    params:
      dataset: piston
      model: mixed,mlp
      activation: sigmoid,relu,swish,rep
      dataset.noise: 0,1e-8,1e-7,1e-6,1e-5,1e-4,1e-3,1e-2,1e-1
