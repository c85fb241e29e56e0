name: auto  # For model=product: lm or gibbs, whichever suits the rows.
max_steps: null  # null is each one's own default.
