name: gibbs  # For model=product.
max_steps: 200  # Sweeps of each chain.
