# Later entries win over earlier ones, and the command line wins over all.
defaults:
  - _self_
  - dataset: ishigami
  - optimizer: lm
  - model: mixed
  - optional paper: ${model}/${dataset}  # The paper's settings for this model on this dataset.
  - optional pairing: ${model}/${optimizer}  # This optimizer's budget for this model.
  - experiment: null
  - budget: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

activation: sigmoid
seed: 0
n_seeds: 1
max_order: null  # Report terms of at most this many inputs. It does not change the fit.
decompose: true  # false reports only the errors and the learning curve.
test_curve: false  # true adds the test error to the learning curve. Training never reads it.
refit: false  # true takes the model and its indices from a second fit, to all the rows.
output_dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}

tracking:
  uri: ${oc.env:MLFLOW_TRACKING_URI,null}  # null is sqlite:///outputs/mlflow.db
  experiment: nanova

hydra:
  output_subdir: null
  job:
    chdir: false
  sweep:
    subdir: .
