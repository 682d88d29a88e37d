"""Operations that span memory, sync, search and learning, for the CLI, the hooks, MCP and the worker."""
