"""Look up any record by id and format it as text, for the CLI, the MCP server and the web UI."""
