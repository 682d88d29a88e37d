"""Unattended runs: execution, records, crash recovery and retention."""
