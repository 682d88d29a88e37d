"""Memory, unattended runs and reviewed learning for Claude Code and Codex."""

__version__ = "0.2.1"
