"""The summaries of the training rows that new rows are compared with."""
