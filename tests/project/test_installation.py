"""Reading and writing the installation record."""

import json

import pytest

from agent_kit.project.installation import Installation, read_installation
from agent_kit.util.errors import KitError

REQUIRED_FIELDS = {"format": 1, "root": "../..", "memory": "notes", "hosts": ["claude"], "machine": "0a1b2c3d"}
OPTIONAL_FIELDS = {
    "main_checkout": "../../main",
    "remote": "/srv/memory.git",
    "branch": "notes",
    "service": {"manager": "cron", "path": "/srv/tick", "env": {"PATH": "/bin"}},
    "settings": {
        "claude": {"original": "{}\n", "rules": {"allow": ["Bash(ls *)"]}},
        "codex": {"original": None, "rules": {}},
    },
}


@pytest.mark.parametrize("extra_fields", [{}, OPTIONAL_FIELDS, {"key_of_a_newer_version": [0]}])
def test_stored_fields_round_trip(extra_fields):
    fields = REQUIRED_FIELDS | extra_fields
    assert Installation.from_json(fields).to_json() == fields


def test_null_service_and_remote_are_read_as_unset():
    installation = Installation.from_json(REQUIRED_FIELDS | {"service": None, "remote": None})
    assert installation.service is None
    assert installation.remote_url is None


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', json.dumps(REQUIRED_FIELDS | {"service": "cron"})])
def test_corrupt_record_error_names_the_file_and_the_repair(tmp_path, text):
    (tmp_path / "project.json").write_text(text)
    with pytest.raises(KitError, match=r"project\.json is corrupt\. Delete it and run `agent-kit init`"):
        read_installation(tmp_path)


def test_newer_format_is_not_reported_as_corrupt(tmp_path):
    (tmp_path / "project.json").write_text('{"format": 99}')
    with pytest.raises(KitError, match="Upgrade agent-kit"):
        read_installation(tmp_path)
