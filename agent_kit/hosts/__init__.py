"""Everything that is specific to Claude Code or Codex.

`protocol.Host` is the interface, and `registry.get_host` returns an implementation.
"""
