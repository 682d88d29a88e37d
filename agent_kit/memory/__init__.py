"""The formats of the memory files, and reading and writing them. No module in this package runs Git."""
