"""Rows in, a fitted model out. The command line and the library both come this way."""
