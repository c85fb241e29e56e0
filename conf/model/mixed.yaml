name: mixed
width: 32
hidden_layers: 2
n_starts: null  # null is 8 for one hidden layer of at most 32 units, and otherwise 1.
