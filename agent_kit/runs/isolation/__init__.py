"""A job's branch and worktree, which keep unattended runs out of the user's checkout."""
