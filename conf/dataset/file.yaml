source: file
name: file
path: ???
target: ???
inputs: []  # If empty, every other column.
drop: []
categorical: []
distributions: []  # Each is 'COLUMN=family(parameters)'.
groups: []  # Each is 'NAME=COLUMN,COLUMN'.
n_samples: null
noise: 0.0
