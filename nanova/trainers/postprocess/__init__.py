"""What is done to trained networks: averaging, compression and monotone constraints."""
