"""Levenberg–Marquardt on a growing number of products, with priors that the evidence tunes."""
