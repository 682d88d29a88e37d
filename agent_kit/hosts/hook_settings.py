"""Adding agent-kit's hooks and permission rules to a host's JSON settings, and removing exactly those again."""

import copy
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from agent_kit.hosts.json_values import JsonObject
from agent_kit.hosts.protocol import Problem
from agent_kit.hosts.settings_files import parse_settings, read_settings, serialize_settings
from agent_kit.hosts.setup_checks import RUN_INIT_FIX
from agent_kit.project import Project
from agent_kit.project.installation import SettingsChange
from agent_kit.util import files
from agent_kit.util.errors import KitError

type RulesByKind = dict[str, list[str]]  # the keys are "allow", "ask" and "deny"

# Finds the hook script through Git, and does nothing in a clone without agent-kit. `$0` is the script's name.
_PORTABLE_HOOK_SCRIPT = (
    'd=$(exec 2>/dev/null; CDPATH=; cd "{directory}" && g=$(git rev-parse --git-common-dir) && cd -P "$g" && pwd)'
    ' && [ -x "$d/agent-kit/bin/$0" ] && exec "$d/agent-kit/bin/$0" "$@"; exit 0'
)


class HookDefinition(NamedTuple):
    """One hook that agent-kit installs.

    Codex trusts a hook by its definition and position, so changing one makes every user trust it again.
    """

    event: str  # the host's name for the event
    argument: str  # the first argument of the hook script
    timeout: int  # seconds
    matcher: str | None = None  # the tool to which the hook is restricted


SESSION_START_HOOK = HookDefinition("SessionStart", "start", timeout=30)
PROMPT_HOOK = HookDefinition("UserPromptSubmit", "prompt", timeout=10)


def is_agent_kit_hook(project: Project, command: object) -> bool:
    """Return whether `command` runs the hook script. Only the file name is compared, as the project may have moved."""
    try:
        arguments = shlex.split(str(command))
        script = arguments[3] if arguments[:2] == ["sh", "-c"] else arguments[0]
    except ValueError, IndexError:
        return False
    return Path(script).name == project.hook_script_path.name


class ManagedSettings(NamedTuple):
    """The hooks and permission rules that agent-kit maintains in one settings file."""

    project: Project
    host_name: str
    path: Path
    hooks: tuple[HookDefinition, ...]
    rules: RulesByKind
    is_portable: bool  # Git tracks the file, so its entries must work in every clone
    project_directory: str = "."  # shell expression for a directory in the project, used by portable hooks
    values: Mapping[str, str | None] = frozendict()  # top-level settings to write; None removes one

    def build_content(self, *, install: bool) -> bytes | None:
        """Return the file's content with agent-kit's entries added, or else removed. None deletes the file.

        Installing stores the original text and the added rules in the installation record.
        """
        content = files.read_if_exists(self.path)
        current_document = parse_settings(content, self.path)
        previous_change = self._get_previous_change(current_document, content)
        original_text = previous_change.original_text

        document = copy.deepcopy(current_document)
        self._update_hooks(document, self.hooks if install else ())
        for key, value in self.values.items():
            if value is None:
                document.pop(key, None)
            else:
                document[key] = value
        rules = {kind: kind_rules if install else [] for kind, kind_rules in self.rules.items()}
        added_rules = self._update_rules(document, rules, previous_change.added_rules)

        changes = self.project.installation.settings_changes
        if install:
            changes[self._change_key] = SettingsChange(original_text, added_rules)
        else:
            changes.pop(self._change_key, None)
            original_content = None if original_text is None else original_text.encode()
            original_document = parse_settings(original_content, self.path)
            _remove_empty_sections(document, original_document)
            if document == original_document:
                return original_content
        if document == current_document:
            return content
        return serialize_settings(document, content or b"")

    def build_deny_content(self) -> bytes | None:
        """Return the file's content with only agent-kit's deny rules updated, and store those in the installation."""
        content = files.read_if_exists(self.path)
        document = parse_settings(content, self.path)
        change = self._get_previous_change(document, content)
        previous_rules = document.get("permissions", {}).get("deny", [])
        deny_rules = {"deny": self.rules.get("deny", [])}
        previously_added = {"deny": change.added_rules.get("deny", [])}
        change.added_rules |= self._update_rules(document, deny_rules, previously_added)
        self.project.installation.settings_changes[self._change_key] = change
        if document["permissions"].get("deny", []) == previous_rules:
            return content
        _remove_empty_sections(document, parse_settings((change.original_text or "").encode(), self.path))
        return serialize_settings(document, content or b"")

    def check_file(self) -> list[Problem]:
        """Report a file that is invalid, lacks an entry, or is tracked and holds a machine-specific path."""
        try:
            document = read_settings(self.path)
        except KitError as error:
            return [Problem(str(error), f"Correct {self.path}, then run `agent-kit init`.")]
        commands_by_event = self._list_installed_commands(document)
        commands = [*event_commands for event_commands in commands_by_event.values()]
        if self.is_portable and any(not command.startswith("sh -c ") for command in commands):
            message = f"Git tracks {self.path}, and its agent-kit hooks hold a machine-specific path."
            return [Problem(message, "Run `agent-kit init`, and commit the change.")]

        missing_entries = [
            f"the {hook.event} hook"
            for hook in self.hooks
            if self._build_command(hook) not in commands_by_event.get(hook.event, [])
        ]
        allow_rules = document.get("permissions", {}).get("allow", [])
        if any(rule not in allow_rules for rule in self.rules.get("allow", [])):
            missing_entries.append("the rules that let the agent use its memory")
        if missing_entries:
            return [Problem(f"{self.path} lacks {', '.join(missing_entries)}.", RUN_INIT_FIX)]
        return []

    @property
    def _change_key(self) -> str:
        is_in_root = self.path.parent.parent == self.project.root
        return self.host_name if is_in_root else f"{self.host_name}:{self.path}"

    def _get_previous_change(self, document: JsonObject, content: bytes | None) -> SettingsChange:
        """Return the file's text before the first install, and the rules in `document` that agent-kit added."""
        has_hooks = any(self._list_installed_commands(document).values())
        change = self.project.installation.settings_changes.get(self._change_key)
        if change is None:  # if the record was lost, the hooks show that agent-kit added its rules too
            change = SettingsChange(None, self.rules if has_hooks else {})
        permissions = document.get("permissions", {})
        added_rules = {
            kind: [rule for rule in rules if rule in permissions.get(kind, [])]
            for kind, rules in change.added_rules.items()
        }
        if has_hooks or any(added_rules.values()):
            return SettingsChange(change.original_text, added_rules)
        return SettingsChange(None if content is None else content.decode(), added_rules)

    def _build_command(self, hook: HookDefinition) -> str:
        script_path = self.project.hook_script_path
        if not self.is_portable:
            return shlex.join([str(script_path), hook.argument, self.host_name])
        script = _PORTABLE_HOOK_SCRIPT.format(directory=self.project_directory)
        return shlex.join(["sh", "-c", script, script_path.name, hook.argument, self.host_name])

    def _find_installed_hooks(self, groups: list[JsonObject]) -> list[JsonObject]:
        entries = [*group.get("hooks", []) for group in groups]
        return [entry for entry in entries if is_agent_kit_hook(self.project, entry.get("command"))]

    def _list_installed_commands(self, document: JsonObject) -> dict[str, list[str]]:
        """Return the commands of agent-kit's hooks in `document`, by event."""
        return {
            event: [entry["command"] for entry in self._find_installed_hooks(groups)]
            for event, groups in document.get("hooks", {}).items()
        }

    def _update_hooks(self, document: JsonObject, hooks: tuple[HookDefinition, ...]) -> None:
        """Make `hooks` the only hooks of agent-kit in `document`. An installed hook keeps its position."""
        for hook in hooks:
            groups = document.setdefault("hooks", {}).setdefault(hook.event, [])
            self._install_hook(groups, hook)
        events = {hook.event for hook in hooks}
        for event, groups in document.get("hooks", {}).items():
            entries = self._find_installed_hooks(groups)
            obsolete_entries = entries[1:] if event in events else entries
            for entry in obsolete_entries:
                _remove_hook(groups, entry)

    def _install_hook(self, groups: list[JsonObject], hook: HookDefinition) -> None:
        entry = {"type": "command", "command": self._build_command(hook), "timeout": hook.timeout}
        if installed_entries := self._find_installed_hooks(groups):
            installed_entries[0].update(entry)
        elif hook.matcher:
            groups.append({"matcher": hook.matcher, "hooks": [entry]})
        else:
            groups.append({"hooks": [entry]})

    def _update_rules(self, document: JsonObject, rules: RulesByKind, added_rules: RulesByKind) -> RulesByKind:
        """Replace `added_rules` by `rules` in `document`. Return those of `rules` that the user did not write."""
        new_added_rules = {}
        for kind in dict.fromkeys([*rules, *added_rules]):
            permissions = document.setdefault("permissions", {})
            required = rules.get(kind, [])
            previously_added = added_rules.get(kind, [])
            retained = [rule for rule in permissions.get(kind, []) if rule in required or rule not in previously_added]
            missing = [rule for rule in required if rule not in retained]
            if missing or kind in permissions:
                permissions[kind] = retained + missing
            new_added_rules[kind] = [rule for rule in required if rule in previously_added or rule in missing]
        return new_added_rules


def _remove_hook(groups: list[JsonObject], entry: JsonObject) -> None:
    """Remove `entry` from its group, and the group from `groups` if that leaves it empty."""
    for index, group in enumerate(groups):
        entries = group.get("hooks", [])
        other_entries = [other for other in entries if other is not entry]
        if len(other_entries) == len(entries):
            continue
        if other_entries:
            group["hooks"] = other_entries
        else:
            del groups[index]
        return


def _remove_empty_sections(document: JsonObject, original_document: JsonObject) -> None:
    """Remove the empty lists and sections from `document` that `original_document` did not have."""
    for name in ("hooks", "permissions"):
        if name not in document:
            continue
        original_section = original_document.get(name, {})
        document[name] = {key: value for key, value in document[name].items() if value != [] or key in original_section}
        if not document[name] and name not in original_document:
            del document[name]
