"""Claude Code's permission rules for interactive and unattended sessions."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from agent_kit.hosts import instruction_files
from agent_kit.hosts.claude.settings import read_settings_files
from agent_kit.hosts.command_policy import AGENT_COMMANDS, COMMANDS_DENIED_IN_RUNS, USER_COMMAND_OPTIONS, USER_COMMANDS
from agent_kit.hosts.hook_settings import RulesByKind
from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.protocol import SessionCall
from agent_kit.project import Project
lazy from agent_kit.hosts import private_repository, sandbox_policy
lazy from agent_kit.hosts.claude import sandbox

EDIT_TOOLS = ("Edit", "Write", "NotebookEdit")
_SCHEDULER_TOOLS = ("CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "RemoteTrigger")
_PARALLEL_AGENT_TOOL = "Workflow"  # its concurrent requests could exceed the budget before any is reported
_AGENT_KIT_INVOCATIONS = ("agent-kit", "agent-kit --json", "*/agent-kit", "python* -m agent_kit")
_DENIED_COMMAND_PATTERN = rf"agent[-_]kit'?\s+(--json\s+)?({'|'.join(COMMANDS_DENIED_IN_RUNS)})\b"
# Claude Code needs no rule for these suffixes.
_OUTPUT_FILTER_PATTERN = re.compile(r"\s+2>&1|\s*\|\s*(head|tail|grep|wc|cat)\b[^\n;&|<>`$(]*")


def build_interactive_rules(project: Project) -> RulesByKind:
    """Return the rules that allow the use of memory, and prompt for user commands and instruction edits."""
    memory_pattern = _format_path(project.memory_directory)
    ask_rules = [f"Bash(agent-kit {command} *)" for command in USER_COMMANDS]
    ask_rules += [f"Bash(agent-kit {command} *{option}*)" for command, option in USER_COMMAND_OPTIONS]
    # Claude Code prompts for `.claude/` by itself, and keeps worktrees there, which must stay editable.
    ask_rules += [f"Edit({pattern})" for pattern in instruction_files.INSTRUCTION_PATTERNS if ".claude/" not in pattern]
    ask_rules += [f"Edit({memory_pattern}/**/{name})" for name in instruction_files.MARKDOWN_FILE_NAMES]
    ask_rules += _build_protected_state_rules(project)
    # In a session, `review` only lists. The skill's `allowed-tools` would cover it for the first turn only.
    return {"allow": [*_build_memory_rules(project), "Bash(agent-kit review *)"], "ask": ask_rules}


def build_portable_rules(project: Project) -> RulesByKind:
    """Return the interactive rules with paths relative to the launch directory, for a tracked settings file."""
    root_prefix = f"({_format_path(project.root)}/"
    portable_rules = {}
    for kind, absolute_rules in build_interactive_rules(project).items():
        relative_rules = [rule.replace(root_prefix, "(/") for rule in absolute_rules]
        portable_rules[kind] = [rule for rule in relative_rules if "(//" not in rule]
    return portable_rules


class UnattendedPolicy:
    """The complete permission rules of one unattended session. They do not rely on installed settings."""

    def __init__(self, project: Project, call: SessionCall, env: Mapping[str, str]) -> None:
        self._project = project
        self._call = call
        self._directory = call.directory.resolve()
        self.is_observe_only = call.permissions == "observe"
        self.is_isolated = call.permissions != "full"
        self.is_sandboxed = call.permissions == "edit" and sandbox.is_available(env)
        self.path_modes = sandbox_policy.build_path_modes(
            project, call.directory, call.permissions, env, has_memory=call.persist
        )
        self.mount = private_repository.prepare_mount(project, call.directory, call.permissions, env)
        self.path_modes |= self.mount.path_modes
        self._referenced_files = self._list_referenced_files()
        self.rules: RulesByKind = {"allow": self._build_allow_rules(), "deny": self._build_deny_rules(env)}

    def _list_referenced_files(self) -> set[Path]:
        """Return the imports and symlink targets that no instruction file pattern covers."""
        directory = self._directory
        return {
            path
            for path in instruction_files.list_instruction_files(directory, self._project.memory_directory)
            if not path.is_relative_to(directory)
            or not instruction_files.is_instruction_path(path.relative_to(directory))
        }

    def _build_allow_rules(self) -> list[str]:
        rules = ["Skill", *self._call.allow_rules]
        if not self.is_observe_only:
            rules.append(_format_directory_rule("Edit", self._directory))
        if self._call.permissions == "full":
            rules += ["Bash", "WebFetch", "WebSearch"]
        elif self.is_sandboxed:
            rules.append("Bash")  # the sandbox's automatic approval omits commands that Claude Code cannot parse
        elif self._call.check_command and not self.is_observe_only:
            rules += _build_command_rules(self._call.check_command)
        if self._call.persist:
            launcher = shlex.quote(str(self._project.launcher_path))
            rules += _build_memory_rules(self._project)
            rules += [f"Bash({launcher} {command} *)" for command in AGENT_COMMANDS]
        return rules

    def _build_deny_rules(self, env: Mapping[str, str]) -> list[str]:
        project = self._project
        rules = [*_SCHEDULER_TOOLS, _PARALLEL_AGENT_TOOL]
        for invocation in _AGENT_KIT_INVOCATIONS:
            rules += [f"Bash({invocation} {command} *)" for command in COMMANDS_DENIED_IN_RUNS]
        rules += self._build_instruction_file_rules()
        for path in [*instruction_files.list_run_read_only_paths(project), project.state_directory]:
            rules.append(_format_subtree_rule("Edit", path))
        if not self._call.persist:
            rules += [f"Bash({invocation} *)" for invocation in _AGENT_KIT_INVOCATIONS]
            rules.append(_format_directory_rule("Read", project.memory_directory))
            rules.append(_format_directory_rule("Edit", project.memory_directory))
            rules.append(_format_directory_rule("Read", project.state_directory))
        if self.is_isolated:
            rules += [
                _format_subtree_rule("Read", path) for path in sandbox_policy.list_denied_subtrees(self.path_modes)
            ]
            rules += _read_user_restrictions(project, self._directory, env)
        return list(dict.fromkeys(rules))

    def _build_instruction_file_rules(self) -> list[str]:
        roots = [self._directory]
        if not self.is_isolated and not self._directory.is_relative_to(self._project.root):
            roots.append(self._project.root)
        roots.append(self._project.memory_directory)
        rules = []
        for root in roots:
            rules += [f"Edit({_format_path(root)}/{pattern})" for pattern in instruction_files.INSTRUCTION_PATTERNS]
        rules += [f"Edit({_format_path(path)})" for path in sorted(self._referenced_files)]
        return rules

    def suggest_allow_rule(self, tool: str, tool_input: JsonObject) -> str | None:
        """Return the allow rule that would permit a denied tool call, or None if a deny rule would still block it."""
        if tool == "Bash":
            return self._suggest_command_rule(str(tool_input.get("command", "")))
        file_name = str(tool_input.get("file_path") or tool_input.get("notebook_path") or "")
        path_pattern = _format_path(self._directory / file_name)
        if file_name and self._is_hidden(file_name):
            return None
        if tool in EDIT_TOOLS:
            return None if self._is_protected(file_name) else f"Edit({path_pattern})"
        if tool == "Read":
            return f"Read({path_pattern})"
        if tool == "WebFetch" and (url_match := re.match(r"\w+://(?P<domain>[^/:]+)", str(tool_input.get("url")))):
            return f"WebFetch(domain:{url_match['domain']})"
        return None if tool in _SCHEDULER_TOOLS else tool

    def _suggest_command_rule(self, command: str) -> str | None:
        words = re.findall(r"[^\s'\"<>|;&()=]+", command)
        if re.search(_DENIED_COMMAND_PATTERN, command) or any(map(self._is_protected, words)):
            return None
        if self.is_sandboxed or any(map(self._is_hidden, words)):
            return None
        main_command = _OUTPUT_FILTER_PATTERN.sub("", command).strip()
        is_compound = re.search(r"[\n;&|<>`$(*]", main_command)  # each part would need a rule of its own
        return None if is_compound else f"Bash({main_command})"

    def _is_hidden(self, file_name: str) -> bool:
        path = Path(os.path.realpath(self._directory / os.path.expanduser(file_name)))
        return sandbox_policy.get_mode(self.path_modes, path) == "deny"

    def _is_protected(self, file_name: str) -> bool:
        path = Path(os.path.normpath(self._directory / file_name))
        if path in self._referenced_files:
            return True
        if instruction_files.is_instruction_path(os.path.relpath(path, self._directory)):
            return True
        return any(map(path.is_relative_to, _list_protected_state_paths(self._project)))


def _format_path(path: Path) -> str:
    """Return an absolute `path` in rule syntax: with a second leading slash, and with glob characters escaped."""
    return "/" + re.sub(r"([\\*?\[\]])", r"\\\1", str(path))


def _format_directory_rule(tool: str, directory: Path) -> str:
    return f"{tool}({_format_path(directory)}/**)"


def _list_protected_state_paths(project: Project) -> list[Path]:
    return [*instruction_files.list_protected_memory_paths(project), project.state_directory]


def _format_subtree_rule(tool: str, path: Path) -> str:
    is_file = path.is_file() or path.suffix == ".jsonl"
    return f"{tool}({_format_path(path)})" if is_file else _format_directory_rule(tool, path)


def _build_protected_state_rules(project: Project) -> list[str]:
    return [_format_subtree_rule("Edit", path) for path in _list_protected_state_paths(project)]


def _build_command_rules(command: str) -> list[str]:
    """Return the rules that allow exactly `command`. Claude Code matches each part of a compound command separately."""
    parts = [command, *re.split(r"&&|\|\|?|[;\n]", command)]
    escaped_parts = [re.sub(r"([\\()*])", r"\\\1", part.strip()) for part in parts]
    return [f"Bash({part})" for part in dict.fromkeys(escaped_parts) if part]


def _build_memory_rules(project: Project) -> list[str]:
    rules = [f"Bash(agent-kit {command} *)" for command in AGENT_COMMANDS]
    rules.append(_format_directory_rule("Read", project.memory_directory))
    rules.append(_format_directory_rule("Edit", project.memory_directory))
    return rules


def _read_user_restrictions(project: Project, directory: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the user's deny and ask rules, with `/path` made absolute so that they can move to another file."""
    for settings_file in read_settings_files(project, directory, env):
        permissions = settings_file.document.get("permissions", {})
        for rule in map(str, [*permissions.get("deny", []), *permissions.get("ask", [])]):
            if match := re.fullmatch(r"(?P<tool>Read|Edit)\((?P<path>/[^/].*)\)", rule):
                yield f"{match['tool']}({_format_path(settings_file.rule_root)}{match['path']})"
            else:
                yield rule
