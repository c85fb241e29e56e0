"""Checks of a model against an expert's expectations, and against new rows.

`checker` runs them all, and each gives a `Finding`. `expectations` parses what is expected, which `trends`,
`limits` and `accuracy` check. `row_summary` sums up new rows, which `input_drift`, `error_drift` and
`error_patterns` compare with the training rows.
"""
