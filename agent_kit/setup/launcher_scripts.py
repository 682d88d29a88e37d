"""The two shell scripts that hosts and services execute. Their paths are fixed, so an upgrade keeps Codex's trust."""

import os
import shlex
import sys
from pathlib import Path

from agent_kit.project import Project
from agent_kit.util import files

_SCRIPT_MODE = 0o700
_LAUNCHER_TEMPLATE = """\
#!/bin/sh
# Written by `agent-kit init`.
exec {python} -E -P -X utf8 -c 'from agent_kit.__main__ import main; main()' "$@"
"""
_HOOK_TEMPLATE = """\
#!/bin/sh
# Written by `agent-kit init`. A hook never blocks the host: `agent-kit status` says when the program is gone.
[ -x {python} ] || exit 0
if [ "$1" = tool ] && [ -z "$3" ]; then  # before every shell command, so Python starts only where it may matter
  payload=$(cat)
  case $payload in *CLAUDE*.md* | *AGENTS*.md* | *agent-kit.yaml* | *ALLOW_LEARNING* | *.agents/* | *.agent-kit/*)
    printf %s "$payload" | /bin/sh "$0" "$1" "$2" checked
  esac
  exit 0
fi
exec {python} -E -P -X utf8 -c 'from agent_kit.hooks import main; main()' "${{0%/bin/*}}" "$@"
"""


def write_scripts(project: Project) -> list[Path]:
    """Write both scripts for the current interpreter, and return the paths whose content changed."""
    templates = {project.launcher_path: _LAUNCHER_TEMPLATE, project.hook_script_path: _HOOK_TEMPLATE}
    changed_paths = []
    for path, template in templates.items():
        script = os.fsencode(template.format(python=shlex.quote(sys.executable)))
        if files.read_if_exists(path) != script:
            changed_paths.append(path)
        files.write_atomic(path, script, _SCRIPT_MODE)
    return changed_paths


def are_scripts_stale(project: Project) -> bool:
    """Return whether the scripts name an installation that no longer exists, as after a reinstall elsewhere."""
    if not project.launcher_path.is_file():
        return False  # the hosts' setup checks report a missing script
    _exec, interpreter, *_ = shlex.split(os.fsdecode(project.launcher_path.read_bytes()), comments=True)
    interpreter_path = Path(interpreter)
    if interpreter_path == Path(sys.executable):
        return False
    return not (interpreter_path.exists() and interpreter_path.with_name("agent-kit").exists())
