"""Low-level helpers that know nothing about a project."""
