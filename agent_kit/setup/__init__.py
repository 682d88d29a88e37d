"""Installing agent-kit in a project, diagnosing the installation, and uninstalling it."""
