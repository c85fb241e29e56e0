"""Files to tables of cells, and files written so that nothing is lost."""
