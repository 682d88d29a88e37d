"""The files and directories in which common tools store credentials."""

from collections.abc import Mapping
from pathlib import Path

from agent_kit.hosts.claude.settings import get_config_directory
from agent_kit.hosts.codex.config import get_codex_home

_HOME_NAMES = (
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".oci",
    ".kube",
    ".docker",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".vault-token",
    ".password-store",
    ".env",
    ".claude.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".local/share/keyrings",
    "Library/Keychains",
    ".bash_history",
    ".zsh_history",
)
_CONFIG_NAMES = ("gh", "glab-cli", "hub", "gcloud", "doctl", "op", "rclone", "sops", "git/credentials")
_CLAUDE_NAMES = (".credentials.json", ".claude.json", "settings.json", "history.jsonl", "file-history", "backups")
_CODEX_NAMES = ("auth.json", ".credentials.json", ".env", "config.toml", "history.jsonl", "sessions", "shell_snapshots")
_PATH_VARIABLES = (
    "AWS_SHARED_CREDENTIALS_FILE",
    "CLOUDSDK_CONFIG",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
)


def list_credential_paths(env: Mapping[str, str]) -> list[Path]:
    """Return the credential locations of the user whose environment is `env`. Most of them do not exist."""
    home = Path(env.get("HOME") or Path.home())
    config_directories = {home / ".config", Path(env.get("XDG_CONFIG_HOME") or home / ".config")}
    return [
        *(home / name for name in _HOME_NAMES),
        *(directory / name for directory in sorted(config_directories) for name in _CONFIG_NAMES),
        *(get_config_directory(env) / name for name in _CLAUDE_NAMES),
        *(get_codex_home(env) / name for name in _CODEX_NAMES),
        *(Path(env[name]) for name in _PATH_VARIABLES if env.get(name, "").startswith("/")),
    ]
