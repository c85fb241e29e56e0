"""File input and output: reading a table's cells from any format, and writing results without losing data."""
