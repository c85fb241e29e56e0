"""New rows for a fitted model: read, matched to its inputs, and screened."""
