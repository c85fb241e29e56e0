# Later entries win over earlier ones, and the command line wins over all.
# Whatever is under /library is no file: nanova/experiments/defaults.py makes it from the library's defaults.
# `nanova train --cfg job` shows the result.
defaults:
  - _self_
  - /library/settings@_global_
  - dataset: ishigami
  - optimizer: lm
  - model: mixed
  - protocol: auto
  - optional tables: ${protocol}/${model}/${dataset}  # The protocol's settings for this model on this table.
  - optional pairing: ${model}/${optimizer}  # This optimizer's budget for this model.
  - experiment: null
  - budget: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  output_subdir: null
  job:
    chdir: false
  sweep:
    subdir: .
