"""The installation record, `.git/agent-kit/project.json`: what `init` and later commands decided on this machine.

Hooks import this module, so its types are plain classes: dataclasses, msgspec and NamedTuple are slow to import.
"""

from pathlib import Path
lazy from typing import Any, Self

from agent_kit.project.paths import get_installation_path
from agent_kit.util import files
from agent_kit.util.errors import KitError

FORMAT_VERSION = 1  # of the installation record, candidate records, session archives and the published site
DEFAULT_SYNC_BRANCH = "agent-memory"


class InstalledService:
    """The scheduler service that `schedule install` created."""

    def __init__(self, manager: str, path: Path, env: dict[str, str]) -> None:
        self.manager = manager  # "systemd", "launchd" or "cron"
        self.path = path  # the unit, property list or script
        self.env = env

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Build an instance from its stored form."""
        return cls(fields["manager"], Path(fields["path"]), fields.get("env", {}))

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"manager": self.manager, "path": str(self.path), "env": self.env}


class SettingsChange:
    """What `init` changed in one settings file of a host, so that `uninstall` can revert it."""

    def __init__(self, original_text: str | None, added_rules: dict[str, list[str]]) -> None:
        self.original_text = original_text  # None if the file did not exist
        self.added_rules = added_rules  # by permission kind, such as "allow"

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Build an instance from its stored form."""
        return cls(fields["original"], fields["rules"])

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"original": self.original_text, "rules": self.added_rules}


class Installation:
    """The installation record. Assign to its attributes, then call `Project.save_installation`."""

    def __init__(
        self, *, machine_id: str, root: str = "../..", memory_path: str = "memory", host_names: list[str] | None = None
    ) -> None:
        self.format_version = FORMAT_VERSION
        self.machine_id = machine_id  # a random name for this clone
        self.root = root  # relative to the state directory
        self.memory_path = memory_path  # relative to the root
        self.host_names = host_names or []
        self.main_checkout: str | None = None  # relative to the state directory; for --separate-git-dir
        self.remote_url: str | None = None
        self.sync_branch: str | None = None  # None means DEFAULT_SYNC_BRANCH
        self.service: InstalledService | None = None
        self.settings_changes: dict[str, SettingsChange] = {}
        self.auto_memory_setting: str | None = None  # the `autoMemoryDirectory` that `init` wrote
        self.denied_commands: dict[str, list[str]] = {}  # command prefixes, by the id of the rule that denies them
        self._unknown_fields: dict[str, Any] = {}  # written by a newer agent-kit, and preserved

    @classmethod
    def from_json(cls, stored_fields: dict[str, Any]) -> Self:
        """Build an instance from its stored form. Raise KeyError if a required key is missing."""
        fields = dict(stored_fields)
        installation = cls(
            machine_id=fields.pop("machine"),
            root=fields.pop("root"),
            memory_path=fields.pop("memory"),
            host_names=fields.pop("hosts"),
        )
        installation.format_version = fields.pop("format")
        installation.main_checkout = fields.pop("main_checkout", None)
        installation.remote_url = fields.pop("remote", None)
        installation.sync_branch = fields.pop("branch", None)
        installation.auto_memory_setting = fields.pop("auto_memory", None)
        if service_fields := fields.pop("service", None):
            installation.service = InstalledService.from_json(service_fields)
        for key, change_fields in fields.pop("settings", {}).items():
            installation.settings_changes[key] = SettingsChange.from_json(change_fields)
        installation.denied_commands = fields.pop("denied_commands", {})
        installation._unknown_fields = fields
        return installation

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Optional keys without a value are omitted."""
        required_fields = {
            "format": self.format_version,
            "root": self.root,
            "memory": self.memory_path,
            "hosts": self.host_names,
            "machine": self.machine_id,
        }
        optional_fields = {
            "main_checkout": self.main_checkout,
            "settings": {key: change.to_json() for key, change in self.settings_changes.items()},
            "denied_commands": self.denied_commands,
            "remote": self.remote_url,
            "branch": self.sync_branch,
            "auto_memory": self.auto_memory_setting,
            "service": self.service.to_json() if self.service else None,
        }
        return required_fields | {key: value for key, value in optional_fields.items() if value} | self._unknown_fields


def require_supported_format(version: object, source: object, max_version: int = FORMAT_VERSION) -> None:
    """Raise KitError unless this agent-kit can read format `version`. `source` names the data in the message."""
    if not isinstance(version, int) or version > max_version:
        raise KitError(
            f"{source} has format {version}, and this agent-kit reads up to {max_version}. Upgrade agent-kit."
        )


def read_installation(state_directory: Path) -> Installation:
    """Read the installation record. Raise KitError if it is missing, corrupt or of a newer format."""
    path = get_installation_path(state_directory)
    fields = files.read_json_state(path)
    try:
        require_supported_format(fields["format"], path)
        return Installation.from_json(fields)
    except KeyError, TypeError, AttributeError:
        raise KitError(
            f"{path} is corrupt. Delete it and run `agent-kit init`; memory and its history are kept."
        ) from None
