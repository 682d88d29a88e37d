"""The local web UI and the published static site."""
