"""Candidates (drafted rules, skills and identity changes): their data model, text format and storage."""
