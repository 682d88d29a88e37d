"""Identifying the project that a memory belongs to by its root commits, which format.json records.

Machines add root commits and never remove one, so the identity survives a rewritten project history. A shallow
clone has no known root commit, so digests of the project's remote URLs are recorded too.
"""

from agent_kit.memory import layout
from agent_kit.project import Project
from agent_kit.sync.format_file import MEMORY_FORMAT_VERSION, parse_format_file, upgrade_format_file
from agent_kit.sync.remote_url import list_project_urls, normalize_url
from agent_kit.util import files, git
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest

ROOT_COMMITS_KEY = "project_root_commits"
URL_DIGESTS_KEY = "project_url_digests"

type Identity = dict[str, set[str]]  # by key in format.json


class ProjectMismatchError(KitError):
    """The remote branch holds the memory of another project."""


def _parse_identity(data: bytes | None) -> Identity:
    """Return the identity that the format.json `data` records."""
    fields = parse_format_file(data)
    identity = {}
    for key in (ROOT_COMMITS_KEY, URL_DIGESTS_KEY):
        values = fields.get(key)
        identity[key] = {value for value in values if isinstance(value, str)} if isinstance(values, list) else set()
    return identity


def _add_identity(data: bytes | None, identity: Identity) -> bytes | None:
    """Return format.json with `identity` added, or `data` itself if it already includes it."""
    recorded = _parse_identity(data)
    updates = {key: sorted(recorded[key] | values) for key, values in identity.items() if values - recorded[key]}
    if not updates:
        return data
    return files.encode_json({"format": MEMORY_FORMAT_VERSION, **parse_format_file(data), **updates})


def _list_root_commits(project: Project, *revisions: str) -> set[str]:
    output = git.run_git(project.root, "rev-list", "--max-parents=0", "--ignore-missing", *revisions, "--")
    return set(output.decode().split())


def _is_shallow(project: Project) -> bool:
    """Return whether the project is a shallow clone, whose oldest fetched commits look like root commits."""
    return git.run_git(project.root, "rev-parse", "--is-shallow-repository").strip() == b"true"


def _find_root_commits(project: Project) -> set[str]:
    """Return the root commits of every HEAD seen so far. Only commits added since the last call are traversed."""
    cache_path = project.root_commits_cache_path
    cache = files.read_json_state(cache_path, {})
    root_commits = set(cache.get("roots", ()))
    head_arguments = ("rev-parse", "--verify", "--quiet", "HEAD")
    head = git.run_git(project.root, *head_arguments, allowed_exit_codes=(0, 1)).decode().strip()
    if not head or head == cache.get("head") or _is_shallow(project):
        return root_commits
    excluded_revisions = [f"^{cache['head']}"] if "head" in cache else []
    root_commits |= _list_root_commits(project, head, *excluded_revisions)
    files.write_atomic(cache_path, files.encode_json({"head": head, "roots": sorted(root_commits)}), durable=False)
    return root_commits


def _compute_url_digests(project: Project) -> set[str]:
    """Return digests of the project's remote URLs. Without a remote, its own path is the URL that its clones have."""
    urls = list_project_urls(project.root) or {normalize_url(project.root, ".")}
    return set(map(compute_digest, urls))


def find_identity(project: Project) -> Identity:
    """Return the identity of the project, which is empty while it has no commit."""
    root_commits = _find_root_commits(project)
    if not root_commits and not _is_shallow(project):
        return {}
    return {ROOT_COMMITS_KEY: root_commits, URL_DIGESTS_KEY: _compute_url_digests(project)}


def record_identity(project: Project, identity: Identity) -> bool:
    """Add `identity` to format.json, and return whether it changed. The caller holds the memory lock."""
    path = project.memory_directory / layout.FORMAT_FILE
    current = files.read_if_exists(path)
    updated = _add_identity(current, identity)
    if updated is None or updated == current:
        return False
    files.write_atomic(path, updated)
    return True


def merge_format_files(ours: bytes | None, theirs: bytes) -> bytes | None:
    """Merge two versions of format.json: `theirs` if it is readable, upgraded, with the identities of both."""
    if not parse_format_file(theirs):
        return ours
    return _add_identity(upgrade_format_file(theirs), _parse_identity(ours))


def require_same_project(project: Project, remote_format_file: bytes) -> None:
    """Raise ProjectMismatchError unless the projects share a root commit or, if one is a shallow clone, a URL."""
    remote_identity = _parse_identity(remote_format_file)
    if not any(remote_identity.values()):
        return
    remote_roots = remote_identity[ROOT_COMMITS_KEY]
    local_roots = _list_root_commits(project, "HEAD", "--branches", "--remotes")
    if not local_roots or remote_roots & (local_roots | _find_root_commits(project)):
        return
    reason = "no shared root commit"
    if not remote_roots or _is_shallow(project):
        if remote_identity[URL_DIGESTS_KEY] & _compute_url_digests(project):
            return
        reason = "a shallow clone, and no shared remote URL"
    raise ProjectMismatchError(
        f"branch {project.sync_branch} holds the memory of another project ({reason}). "
        "Use a separate branch with `agent-kit sync --branch NAME`, "
        "or merge the two memories with `agent-kit sync --merge-unrelated`"
    )
