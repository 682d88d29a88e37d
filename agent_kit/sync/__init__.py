"""The Git repository of memory: committing, repairing, merging, and syncing with a remote."""
