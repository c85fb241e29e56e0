"""The model file, and everything that opens what earlier releases stored."""
