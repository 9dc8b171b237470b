"""What one pass keeps of the rows: their moments and a sample, both of which merge."""
