"""Tables of cells, in files or in memory, with no idea what they mean."""
