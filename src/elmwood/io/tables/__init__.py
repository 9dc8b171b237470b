"""Tables in files: from cells, through the header and each column's spelling, to a model."""
