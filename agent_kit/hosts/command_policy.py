"""Which agent-kit commands the agent may run. Each host's permission rules are generated from these lists."""

# Allowed without a prompt.
AGENT_COMMANDS = ("restore", "remember", "pin", "unpin", "wrap", "goal", "recall", "show", "propose")

# These need the user's confirmation in an interactive session.
USER_COMMANDS = (
    "approve",
    "reject",
    "retire",
    "forget",
    "answer",
    "publish",
    "resume",
    "init",
    "uninstall",
    "schedule",
    "ui",
)
USER_COMMAND_OPTIONS = (
    ("rules", "--apply"),
    ("sync", "--remote"),
    ("sync", "--global"),
    ("sync", "--merge-unrelated"),
    ("runs", "apply"),
    ("runs", "discard"),
    ("runs", "stop"),
)

COMMANDS_DENIED_IN_RUNS = (
    *USER_COMMANDS,
    "review",
    "rules",
    "sync",
    "run",
    "learn",
    "consolidate",
    "verify",
    "runs apply",
    "runs discard",
    "runs stop",
)
