"""Save and restore `fixtures/format-1/`, a project written by agent-kit 0.1.0."""

import base64
import gzip
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures/format-1"
MEMORY_GIT_DIRECTORY = ".git/agent-kit/memory.git"
_EXCLUDED_GIT_PATHS = ("objects", "refs", "logs", "index")


def load_ids():
    """Return the id of each record in the fixture, by the name that `contract/scenario.py` gave it."""
    return json.loads((FIXTURE_DIRECTORY / "ids.json").read_text())


def load_files(machine, python=sys.executable):
    """Return the fixture's files by path, with the placeholders replaced by the paths of `box`."""
    text = (FIXTURE_DIRECTORY / "files.json").read_text()
    for placeholder, value in _get_placeholders(machine, python).items():
        text = text.replace(placeholder, value)
    return json.loads(text)


def restore_project(machine, python=sys.executable):
    """Write the fixture into `box`, with a remote and fake service managers. The hook scripts will run `python`."""
    machine.fake_service_managers()
    for name in ("CLAUDE.md", "AGENTS.md"):
        machine.write_file(name, "# Importer\n")
    machine.run_git("add", ".")
    machine.run_git("commit", "-qm", "Add instructions")
    history = (FIXTURE_DIRECTORY / "memory.fast-import").read_text()
    memory_git_directory = machine.root / MEMORY_GIT_DIRECTORY
    machine.run_git("init", "-q", "--bare", "--template=", memory_git_directory)
    machine.run_git("--git-dir", memory_git_directory, "fast-import", "--quiet", input=history)
    for path, entry in load_files(machine, python).items():
        _write_entry(Path(path), entry)
    machine.run_git("-C", "memory", "reset", "-q")
    machine.run_git("init", "-q", "--bare", get_remote_path(machine))
    machine.run_git("-C", "memory", "push", "-q", get_remote_path(machine), "agent-memory")
    return machine


def save_project(machine, python, ids):
    """Replace the fixture with the project in `box`, whose hook scripts run `python`."""
    paths = [*machine.root.rglob("*"), *machine.home.glob(".config/systemd/user/*")]
    entries = {str(path): _read_entry(path) for path in sorted(paths) if _is_saved(machine, path)}
    text = json.dumps(entries, ensure_ascii=False, indent=1)
    for placeholder, value in _get_placeholders(machine, python).items():
        text = text.replace(value, placeholder)
    transcript_directory_name = "".join(character if character.isalnum() else "-" for character in str(machine.root))
    text = text.replace(transcript_directory_name, "-project")
    (FIXTURE_DIRECTORY / "files.json").write_text(text + "\n")
    (FIXTURE_DIRECTORY / "ids.json").write_text(json.dumps(ids, indent=1) + "\n")
    history = machine.run_command("git", "-C", "memory", "fast-export", "--all").stdout
    (FIXTURE_DIRECTORY / "memory.fast-import").write_text(history)


def get_remote_path(machine):
    return machine.root.parent / "remote.git"


def read_queue_jobs(path):
    with closing(sqlite3.connect(path)) as database:
        return [json.loads(job) for (job,) in database.execute("SELECT job FROM jobs ORDER BY rowid")]


def _get_placeholders(machine, python):
    paths = {
        "@PROJECT@": machine.root,
        "@HOME@": machine.home,
        "@REMOTE@": get_remote_path(machine),
        "@PYTHON@": python,
    }
    return {placeholder: str(path) for placeholder, path in paths.items()}


def _is_saved(machine, path):
    git_directory = machine.root / ".git"
    if not path.is_file():
        return False
    if any(path.is_relative_to(machine.root / MEMORY_GIT_DIRECTORY / name) for name in _EXCLUDED_GIT_PATHS):
        return False
    if path.is_relative_to(git_directory):
        return path.is_relative_to(git_directory / "agent-kit") or path == git_directory / "info/exclude"
    return True


def _read_entry(path):
    entry = {"mode": f"{path.stat().st_mode & 0o777:o}"}
    if path.name == "queue.db":
        return entry | _read_queue(path)
    if path.suffix == ".db":
        return entry | {"base64_gzip": base64.b64encode(gzip.compress(path.read_bytes())).decode()}
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return entry | {"lines": data.decode().splitlines(keepends=True)}


def _write_entry(path, entry):
    path.parent.mkdir(parents=True, exist_ok=True)
    if "jobs" in entry:
        _write_queue(path, entry)
    elif "base64_gzip" in entry:
        path.write_bytes(gzip.decompress(base64.b64decode(entry["base64_gzip"])))
    else:
        data = "".join(entry["lines"]).encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    path.chmod(int(entry["mode"], 8))


def _read_queue(path):
    """Decode each job's base64 `path`, so that it can hold a placeholder."""
    jobs = [job | {"path": base64.b64decode(job["path"]).decode()} for job in read_queue_jobs(path)]
    with closing(sqlite3.connect(path)) as database:
        statements = [line for line in database.iterdump() if not line.startswith('INSERT INTO "jobs"')]
    return {"sql": statements, "jobs": jobs}


def _write_queue(path, entry):
    with closing(sqlite3.connect(path)) as database:
        database.executescript("\n".join(entry["sql"]))
        for job in entry["jobs"]:
            stored_job = job | {"path": base64.b64encode(job["path"].encode()).decode()}
            row = (job["session"], job["state"], job["owed"], json.dumps(stored_job).encode())
            database.execute("INSERT INTO jobs VALUES (?, ?, ?, ?)", row)
        database.commit()
