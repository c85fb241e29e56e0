"""Foundations that every other package uses: errors, warnings, settings, progress bars and threads."""
