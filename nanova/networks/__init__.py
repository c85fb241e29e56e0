"""Networks as immutable pytrees, with inputs in the unit box."""
