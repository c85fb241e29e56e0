# @package _global_
# Figure 4: widths × activations.
defaults:
  - /experiment/shared/ablation@_global_
  - _self_

hydra:
  sweeper:
    params:
      dataset: piston
      model: mixed,mlp
      activation: sigmoid,relu,swish,rep
      model.width: 8,16,32,48
