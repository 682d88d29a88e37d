"""Keep a run from starting without its denied commands. Codex loads them only in a project that the user trusts."""

from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.protocol import SessionCall
from agent_kit.project import Project
from agent_kit.util.processes import ProcessStartError


def require_loadable_deny_rules(project: Project, call: SessionCall, codex_config: JsonObject) -> None:
    """Raise ProcessStartError if the session could write, and Codex would ignore an approved rule's denied commands."""
    rule_ids = sorted(project.installation.denied_commands)
    if not rule_ids or call.permissions == "observe":
        return
    projects = codex_config.get("projects") or {}
    paths = (call.directory, project.root, project.root.resolve(), project.git_directory.parent)
    if not any(projects.get(str(path), {}).get("trust_level") == "trusted" for path in paths):
        raise ProcessStartError(
            f"Codex does not trust {project.root}, so it would ignore the commands denied by {', '.join(rule_ids)}. "
            "Start `codex` there once, and trust the folder."
        )
