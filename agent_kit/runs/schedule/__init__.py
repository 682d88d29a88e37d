"""Scheduled runs: slots, backoff, the lease between machines and the operating system service."""
