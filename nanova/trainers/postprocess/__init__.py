"""Steps that follow the training of a product network: averaging, compression and monotone constraints."""
