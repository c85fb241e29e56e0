"""A whole simulation study: design, run the simulator, fit, suggest, and repeat. `loop.py` is the start."""
