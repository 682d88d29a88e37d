"""Which function implements each command. Only the module of the invoked command is imported."""

from importlib import import_module
from types import FunctionType
lazy from typing import Any

type CommandFunction = FunctionType


class CommandGroup:
    """A section of `--help`, implemented by one module of this package."""

    def __init__(self, title: str, module_name: str, attributes_by_command: dict[str, str]) -> None:
        self.title = title
        self.module_name = module_name
        self.attributes_by_command = attributes_by_command  # each attribute is a function or `Subcommands`


class Subcommands:
    """A command that groups others. Without a subcommand, it calls `default_function` or else prints its help."""

    def __init__(self, help: str, functions_by_name: dict[str, Any], default_function: Any = None) -> None:
        self.help = help
        self.functions_by_name = functions_by_name
        self.default_function = default_function


GROUPS = (
    CommandGroup(
        "Setup",
        "setup",
        {
            "init": "init_project",
            "status": "show_status",
            "doctor": "run_doctor",
            "demo": "run_demo",
            "uninstall": "uninstall_project",
        },
    ),
    CommandGroup("Review", "review", {"review": "review_inbox"}),
    CommandGroup(
        "Memory",
        "memory",
        {
            "restore": "restore_briefing",
            "remember": "remember_entry",
            "pin": "pin_fact",
            "unpin": "unpin_fact",
            "wrap": "wrap_session",
            "answer": "answer_question",
            "recall": "search_memory",
            "show": "show_record",
            "forget": "forget_record",
            "sync": "sync_memory",
        },
    ),
    CommandGroup("Memory", "goals", {"goal": "GOAL_COMMANDS"}),
    CommandGroup(
        "Learning",
        "learning",
        {
            "learn": "learn_from_sessions",
            "approve": "approve_candidate",
            "reject": "reject_candidate",
            "retire": "retire_candidate",
            "propose": "propose_candidate",
            "rules": "list_rules",
            "verify": "verify_candidate",
        },
    ),
    CommandGroup("Learning", "consolidation", {"consolidate": "consolidate_memory"}),
    CommandGroup(
        "Unattended runs",
        "runs",
        {
            "run": "start_run",
            "runs": "RUNS_COMMANDS",
            "pause": "pause_model_calls",
            "resume": "resume_model_calls",
        },
    ),
    CommandGroup("Unattended runs", "schedule", {"schedule": "schedule_runs"}),
    CommandGroup("Diagnostics", "logs", {"logs": "show_logs"}),
    CommandGroup("Web and MCP", "web", {"ui": "serve_web_ui", "publish": "publish_entries", "mcp": "serve_mcp"}),
)
GROUPS_BY_COMMAND = {command_name: group for group in GROUPS for command_name in group.attributes_by_command}


def load_command(command_name: str) -> Any:
    """Import and return the attribute that implements `command_name`."""
    group = GROUPS_BY_COMMAND[command_name]
    module = import_module(f"agent_kit.cli.{group.module_name}")
    return getattr(module, group.attributes_by_command[command_name])
