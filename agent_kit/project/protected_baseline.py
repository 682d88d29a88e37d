"""The digests of the checkout's protected files at the start of a run at `full`. They exist only during that run."""

import os
from hashlib import sha256
from pathlib import Path

import msgspec

from agent_kit.project import Project
from agent_kit.util import files, git


class Baseline(msgspec.Struct):
    checkout: str
    head: str | None
    digests: dict[str, str]  # by resolved path


def compute_digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def read_baseline(project: Project) -> Baseline | None:
    data = files.read_if_exists(project.protected_baseline_path)
    return None if data is None else msgspec.json.decode(data, type=Baseline)


def save_baseline(project: Project, baseline: Baseline) -> None:
    files.write_atomic(project.protected_baseline_path, msgspec.json.encode(baseline))


def record_write(project: Project, path: Path, old_text: str | None, new_text: str | None) -> None:
    """Update the baseline for a write that the user approved, if `old_text` is that of the baseline or of HEAD."""
    baseline = read_baseline(project)
    if baseline is None:
        return
    key = str(path.resolve())
    old_digest = None if old_text is None else compute_digest(old_text.encode())
    if old_digest != baseline.digests.get(key):
        revision = f"HEAD:{os.path.relpath(key, baseline.checkout)}"
        committed_data = git.run_git(Path(baseline.checkout), "cat-file", "blob", revision, allowed_exit_codes=(0, 128))
        if committed_data != (old_text or "").encode():
            return
    if new_text is None:
        baseline.digests.pop(key, None)
    else:
        baseline.digests[key] = compute_digest(new_text.encode())
    save_baseline(project, baseline)
