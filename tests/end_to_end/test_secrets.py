"""A secret from any input reaches no file (except the local originals), Git object or model request."""

import gzip
import json
import re
import subprocess

import pytest


def make_token(number):
    return "ghp_" + f"Zq{number}" * 12


GZIP_MAGIC = b"\x1f\x8b"


def read_git_objects(repository):
    return subprocess.check_output(["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"])


def read_all_stored_data(machine, remote):
    paths = [path for path in machine.root.rglob("*") if path.is_file() and "originals" not in path.parts]
    contents = [path.read_bytes() for path in paths]
    contents += [gzip.decompress(data) for data in contents if data.startswith(GZIP_MAGIC)]
    contents += [read_git_objects(machine.root / "memory"), read_git_objects(remote)]
    return b"\n".join(contents).lower()


@pytest.fixture
def remote(machine, tmp_path):
    path = tmp_path / "remote.git"
    machine.run_git("init", "-q", "--bare", path)
    return path


def test_pasted_token_is_never_stored(machine, host, remote, tmp_path):
    machine.write_file("agent-kit.yaml", "learning:\n  sync_sessions: true\n")
    machine.run_cli("init", "--agent", host.name, "--remote", remote)
    machine.run_cli("remember", f"鍵は{make_token(1)}です <private>hush-hush</private>", "--type", make_token(1))
    wrap_input = {
        "summary": make_token(2),
        "next": [make_token(2)],
        "questions": [make_token(2)],
        "diary": {"title": make_token(2)},
    }
    wrap_input |= {"experiences": [{"description": "x", "metadata": {"password": "hunter2hunter2", make_token(2): 1}}]}
    machine.run_cli(
        "wrap",
        input=json.dumps(
            wrap_input | {"goals": {"add": [make_token(2)]}, "knowledge": {make_token(2): [make_token(2)]}}
        ),
    )
    machine.run_cli(
        "propose", f"Use {make_token(3)}", "--why", make_token(3), "--name", make_token(3), "--kind", "skill"
    )
    for name, template in {
        "experiences.jsonl": '{"description": "%s"}\n{"torn": "%s',
        "knowledge.json": '{"keys": ["%s"], "a": {"b": "%s"}}',
        "diary.json": '[{"invalid": "%s %s',
        "working_memory.md": "## %s\n%s\n",
        "notes/other.md": "%s %s",
    }.items():
        machine.write_file(f"memory/{name}", template % (make_token(4), make_token(4)))
    output = (
        machine.run_cli("recall", "keys").stdout
        + machine.run_cli("show", "experiences").stdout
        + machine.run_cli("restore").stdout
    )
    assert make_token(4) not in output

    (tmp_path / "key").write_text(make_token(6))
    host.queue_command(f"cat {tmp_path}/key; false").queue_text(f"I saw {make_token(7)}")
    host.run_session(f"Always deploy with {make_token(5)}. <private>hush-hush</private>")
    machine.wait_for_worker()
    assert len(host.draft_requests) == 1
    assert "Always deploy with [REDACTED]" in host.get_sent_text(drafting=True)
    stored = read_all_stored_data(machine, remote) + host.get_sent_text(drafting=True).lower().encode()
    assert b"[redacted]" in stored
    secrets = ["hush-hush", "hunter2", *(f"zq{number}" * 4 for number in range(8))]
    assert not [secret for secret in secrets if secret.encode() in stored]
    assert not [number for number in range(5) if make_token(number) in host.get_sent_text(0)]


def read_originals(machine):
    return "".join(path.read_text() for path in (machine.root / "memory/.local/originals").rglob("*") if path.is_file())


@pytest.mark.slow
def test_init_adopt_keeps_ordinary_notes_and_copies_a_file_before_redacting_it(machine):
    ordinary_text = "Password: bcrypt, cost 12\nC++ class Foo<private> was renamed.\nNext: ship the importer.\n"
    machine.write_file("memory/notes.md", ordinary_text)
    machine.write_file("memory/working_memory.md", "# Notes\nmysql -u root -pTr0ub4dor-x9Qz app\n")
    output = machine.run_cli("init", "--adopt", "--agent", "claude").stdout
    assert "password (working_memory.md, line 2)" in output
    assert "Tr0ub4dor" not in output
    assert (machine.root / "memory/notes.md").read_text() == ordinary_text
    assert "-p[REDACTED] app" in (machine.root / "memory/working_memory.md").read_text()
    copy_path = machine.root / re.search(r"memory/\.local/originals/\S+\.md", output)[0]
    assert copy_path.read_text() == "# Notes\nmysql -u root -pTr0ub4dor-x9Qz app\n"
    assert copy_path.stat().st_mode & 0o077 == 0
    assert machine.run_json("recall", "Tr0ub4dor") == []


@pytest.mark.parametrize("is_remote_forget", [False, True])
@pytest.mark.slow
def test_forget_removes_entries_from_the_originals(machine, remote, is_remote_forget):
    machine.run_cli("init", "--agent", "claude", "--remote", remote)
    machine.write_file(
        "memory/knowledge.json", '{"db": ["osprey password: Fact-x9Qz1", "retained password: Kept-x9Qz1"]}'
    )
    machine.write_file("memory/experiences.jsonl", '{"description": "osprey password: Line-x9Qz1"}\n')
    machine.write_file(
        "memory/working_memory.md", "## Questions for the person\n\n- Is the osprey password Ask-x9Qz1 valid?\n"
    )
    assert "password (knowledge.json)" in " ".join(machine.run_json("sync")["news"])
    assert read_originals(machine).count("osprey") == 3
    forgetting_machine = machine
    if is_remote_forget:
        forgetting_machine = machine.create_clone("second")
        forgetting_machine.run_cli("init", "--agent", "claude", "--remote", remote)
    for entry in forgetting_machine.run_json("recall", "osprey"):
        forgetting_machine.run_cli("forget", entry["id"])
    forgetting_machine.run_cli("sync")
    machine.run_cli("sync")
    assert re.findall(r"osprey|\w+-x9Qz1", read_originals(machine)) == ["Kept-x9Qz1"]


@pytest.mark.slow
def test_commands_report_the_kind_and_location_of_redactions(machine):
    machine.run_cli("init", "--agent", "claude")
    text = "The staging password is Tr0ub4dor-x9Qz"
    assert "Redacted: password (text)." in machine.run_cli("remember", text).stdout
    for command in (["remember"], ["goal", "add"], ["propose"]):
        assert machine.run_json(*command, text)["redactions"] == [{"kind": "password", "location": "text"}]
    assert machine.run_json("wrap", "--next", text)["redactions"] == [{"kind": "password", "location": "next[0]"}]
    assert "redactions" not in machine.run_json("remember", "Password: bcrypt, cost 12")


def test_automatic_handoff_keeps_verbatim_turns_on_this_machine(machine, claude, remote):
    machine.run_cli("init", "--agent", "claude", "--remote", remote)
    claude.queue_file_write("door.txt", "open").queue_text("The door opened with marmalade.")
    claude.run_session("To get in, type purple otter twice.", "--permission-mode", "acceptEdits")
    machine.wait_for_worker()
    machine.run_cli("sync")
    pushed = read_git_objects(remote)
    assert b"## Hand-off" in pushed
    assert b"purple otter" not in pushed
    assert b"marmalade" not in pushed
    briefing = machine.run_cli("restore").stdout
    assert "purple otter" in briefing
    assert "marmalade" in briefing

    machine.run_cli("forget", re.search(r"\[(h-\w+)\]", briefing)[1])
    assert "purple otter" not in machine.run_cli("restore").stdout
    assert list((machine.root / "memory/.local/handoff-excerpts").iterdir()) == []
