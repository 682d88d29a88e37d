"""Helpers that call the `Host` implementations in the test process."""

from agent_kit.hosts.protocol import ModelCall, SessionCall
from agent_kit.hosts.registry import get_host
from agent_kit.util import files

CALL_LIMITS = {"timeout": 90, "max_usd": 2.0, "max_tokens": 1_000_000}
DRAFT_SCHEMA = {"type": "object", "properties": {"quote": {"type": "string"}}, "required": ["quote"]}
SKILL_TEXT = "---\nname: lint\ndescription: Lints the code.\n---\nSKILL-BODY\n"
SETTINGS_PATHS = {"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json"}


def run_unattended(host, project, prompt="Wake up.", *, on_event=lambda event: None, **fields):
    """Run an unattended session. `fields` override those of the `SessionCall`."""
    defaults = {**CALL_LIMITS, "directory": project.root, "permissions": "edit", "env": {"AGENT_KIT_RUN": "r1"}}
    call = SessionCall(prompt=prompt, **(defaults | fields))
    return get_host(host.name).run_session(project, call, on_event)


def run_draft(host_name, project, prompt="A transcript.", **fields):
    """Run a drafting call. `fields` are added to the `ModelCall`."""
    call = ModelCall(prompt=prompt, **CALL_LIMITS, **fields)
    return get_host(host_name).run_draft(project, call, "SYSTEM-TEXT", DRAFT_SCHEMA)


def write_settings(host_name, project, *, install=True):
    """Install or uninstall the host's settings. Return the path of the file that holds the hooks."""
    for path, content in get_host(host_name).build_settings_files(project, install=install).items():
        if content is None:
            path.unlink(missing_ok=True)
        else:
            files.write_user_file(path, content)
    project.save_installation()
    return project.root / SETTINGS_PATHS[host_name]


def describe_problems(host_name, project, *, thorough=True, env=None):
    """Return the setup problems and their fixes as one string."""
    problems = get_host(host_name).check_setup(project, thorough=thorough, env=env)
    return " ".join(f"{problem.what} {problem.fix}" for problem in problems)
