"""Find problems in a project's installation. `status`, `run`, `init` and `doctor` report them."""

import shlex

from agent_kit.hosts.protocol import AuthenticationProblem, Problem
from agent_kit.hosts.registry import get_host
from agent_kit.project import Project
from agent_kit.project.config import load_config_with_fallback
from agent_kit.project.paths import CONFIG_FILE_NAME
from agent_kit.runs.schedule.service import check_providers
from agent_kit.setup.launcher_scripts import are_scripts_stale
from agent_kit.util.git import list_tracked_files


def list_setup_problems(
    project: Project, *, thorough: bool = False, env: dict[str, str] | None = None
) -> list[Problem]:
    """Return the distinct problems. With `thorough`, also execute the hosts in use, in the environment `env`."""
    if not project.host_names:
        return [Problem("agent-kit is uninstalled here.", "Run `agent-kit init`.")]
    host_names = _list_used_hosts(project) if thorough else project.host_names
    problems = []
    for host_name in host_names:
        for problem in get_host(host_name).check_setup(project, thorough=thorough, env=env):
            # agent-kit needs no credentials for a host that only the user starts, and `env` may be the service's.
            if not isinstance(problem, AuthenticationProblem) or host_name in _list_selected_hosts(project):
                problems.append(problem)
    problems += [Problem(message, "") for message in check_providers(project)]
    problems += check_memory_untracked(project)
    if are_scripts_stale(project):
        problems.append(Problem("The hooks run an agent-kit that is no longer installed.", "Run `agent-kit init`."))
    if not project.config_path.exists():
        fix = "Run `agent-kit init`, with `--learning` if learning was on."
        problems.append(Problem(f"{CONFIG_FILE_NAME} is missing, perhaps after `git clean`.", fix))
    return list(dict.fromkeys(problems))


def check_memory_untracked(project: Project) -> list[Problem]:
    """Return a problem if the project's repository tracks files in the memory directory."""
    memory_path = project.installation.memory_path
    if not list_tracked_files(project.root, memory_path):
        return []
    description = f"The project still tracks {memory_path}/, so its next commit could publish private entries."
    return [Problem(description, f"Run `git rm -r --cached {shlex.quote(memory_path)}`, and commit.")]


def _list_selected_hosts(project: Project) -> list[str]:
    """Return the hosts that run or draft, or all of them if the config selects none that is set up."""
    config = load_config_with_fallback(project)
    selected_names = (config.get_host_name(project), config.learning.drafter)
    return [name for name in project.host_names if name in selected_names] or project.host_names


def _list_used_hosts(project: Project) -> list[str]:
    """Return the hosts that run or draft, and those that have a session in `project`."""
    selected_names = _list_selected_hosts(project)
    return [
        name for name in project.host_names if name in selected_names or any(get_host(name).list_transcripts(project))
    ]
