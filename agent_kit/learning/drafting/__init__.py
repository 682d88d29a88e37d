"""Drafting of candidates from archived sessions, by a model or by the offline drafter."""
