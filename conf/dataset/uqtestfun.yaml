source: simulator
name: ???  # Any single-output function of uqtestfuns, such as Borehole.
dimension: null  # For the functions that take any number of inputs.
parameters: {}
n_samples: 10000
noise: 0.0
