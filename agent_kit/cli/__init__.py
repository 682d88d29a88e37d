"""The command line. A command parses its arguments, calls one function and prints the result.

This module imports nothing, because the agent's commands run without Typer.
"""
