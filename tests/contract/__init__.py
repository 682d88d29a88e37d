"""The public contract, tested only through the CLI and files. Keys and options may be added, never removed."""
