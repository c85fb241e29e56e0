name: mlp
width: 32
hidden_layers: 2
n_starts: null
