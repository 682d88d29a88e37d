"""Publishing selected entries as a static site."""

import json
import shlex
from xml.etree import ElementTree

import pytest

from agent_kit.services import memory_commands

pytestmark = pytest.mark.slow

ATOM_NAMESPACES = {"": "http://www.w3.org/2005/Atom"}
ENTRIES = [
    {"id": "d-first", "date": "2027-01-05", "title": "初雪", "content": "雪が降った。", "session": "session-42"},
    {"id": "d-second", "date": "2027-01-06", "title": "A <b>", "content": "Regretted & \x1b\uffff", "mood": "uneasy"},
    {"id": "d-third", "date": "2027-01-07", "title": "Private", "content": "Never named."},
]


@pytest.fixture(autouse=True)
def diary(machine, project):
    machine.write_file("memory/diary.json", json.dumps(ENTRIES))
    memory_commands.sync_memory(project)


def push_to_new_repository(machine, push_command):
    """Run `push_command` against an empty repository. Return the content of all its objects, and its commit count."""
    remote = machine.home / "public"
    machine.run_git("init", "-q", "--bare", remote)
    machine.run_command(*(remote if word == "PUBLIC_URL" else word for word in shlex.split(push_command)))
    objects = machine.run_git("cat-file", "--batch-all-objects", "--batch", cwd=remote)
    return objects, int(machine.run_git("rev-list", "--all", "--count", cwd=remote))


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_only_the_text_of_selected_entries_is_published_and_memory_is_unchanged(machine, project):
    private_remote = machine.home / "private"
    machine.run_git("init", "-q", "--bare", private_remote)
    project.installation.remote_url = str(private_remote)
    project.save_installation()
    git_file_names = ("index", "HEAD", "refs/heads/agent-memory", "refs/agent-kit/good")
    git_paths = [project.memory_git_directory / name for name in git_file_names]
    original_contents = [path.read_bytes() for path in git_paths]

    stdout = machine.run_cli("publish", "d-first", "d-second").stdout
    assert "雪が降った。" in stdout
    assert "Nothing was pushed" in stdout
    assert "\x1b" not in stdout
    assert [path.read_bytes() for path in git_paths] == original_contents
    assert not machine.run_git("for-each-ref", cwd=private_remote)
    assert not machine.run_git("status", "--porcelain", cwd=project.memory_directory)

    objects, commit_count = push_to_new_repository(machine, stdout.splitlines()[-1])
    assert commit_count == 1
    assert "初雪" in objects
    assert "2027-01-05" in objects
    identifying_texts = (project.installation.machine_id, "pat@", "Pat ", str(machine.root))
    for private_text in ("Never named", "session-42", "uneasy", "d-first", *identifying_texts):
        assert private_text not in objects

    memory_commands.sync_memory(project)
    assert machine.run_git("for-each-ref", "--format=%(refname)", cwd=private_remote) == "refs/heads/agent-memory"


def test_withdrawn_entry_is_in_no_pushed_object(machine):
    push_command = machine.run_json("publish", "d-first", "d-second")["push"]
    machine.run_cli("forget", "d-second")
    pages = machine.run_json("publish", "--withdraw", "d-second")["pages"]
    assert [page["title"] for page in pages] == ["初雪"]
    objects, commit_count = push_to_new_repository(machine, push_command)
    assert commit_count == 1
    assert "雪が降った。" in objects
    assert "Regretted" not in objects
    assert machine.run_cli("publish", "--withdraw", "d-third", check=False).returncode == 1


def test_manual_checkout_of_the_public_branch_adds_no_memory_to_it(machine, project):
    push_command = machine.run_json("publish", "d-first")["push"]
    machine.run_git("checkout", "-q", "agent-diary", cwd=project.memory_directory)
    memory_commands.remember_entry(project, "A later note")
    objects, commit_count = push_to_new_repository(machine, push_command)
    assert commit_count == 1
    assert "Never named" not in objects
    assert "A later note" not in objects
    assert "Never named" in (project.memory_directory / "diary.json").read_text()


def test_output_directory_gets_a_valid_feed_and_keeps_unrelated_files(machine):
    site_directory = machine.write_file("site/CNAME", "example.com").parent
    machine.write_file("site/0123456789ab.html", "Mine")
    machine.run_cli("publish", "d-first", "--out", site_directory, "--title", "日記")
    machine.write_file("memory/diary.json", json.dumps([ENTRIES[0] | {"content": "Edited in private."}, ENTRIES[1]]))
    page_name = machine.run_json("publish", "d-second", "--out", site_directory)["pages"][1]["page"]
    feed = ElementTree.parse(site_directory / "feed.xml")
    assert [title.text for title in feed.iterfind(".//title", ATOM_NAMESPACES)] == ["日記", "A <b>", "初雪"]
    assert feed.find("entry/link", ATOM_NAMESPACES).get("href") == page_name
    assert "A &lt;b&gt;" in read_files(site_directory)[page_name]

    machine.run_cli("publish", "--withdraw", page_name, "--out", site_directory)
    remaining_files = read_files(site_directory)
    assert remaining_files["CNAME"] == "example.com"
    assert remaining_files["0123456789ab.html"] == "Mine"
    assert page_name not in remaining_files
    assert "Regretted" not in str(remaining_files)
    assert "Edited in private" not in str(remaining_files)
    assert "雪が降った。" in remaining_files["index.html"]


@pytest.mark.parametrize("file_name", ["index.html", "site.json"])
def test_unrelated_site_is_not_overwritten(machine, file_name):
    site_directory = machine.write_file(f"site/{file_name}", '{"title": "Mine"}').parent
    result = machine.run_cli("publish", "d-first", "--out", site_directory, check=False)
    assert result.returncode == 1
    assert file_name in result.stderr
    assert read_files(site_directory) == {file_name: '{"title": "Mine"}'}


def test_one_invalid_entry_or_an_unattended_run_publishes_nothing(machine):
    secret = "ghp_" + "a1B2" * 9
    invalid_entries = [{"id": "d-key", "content": f"Used {secret}"}, {"id": "d-bare", "metadata": {"host": "db-1"}}]
    machine.write_file("memory/diary.json", json.dumps(ENTRIES + invalid_entries))
    cases = [
        ("d-key", {}, "secret"),
        ("d-bare", {}, "no text"),
        ("d-none", {}, "no entry"),
        ("d-second", {"AGENT_KIT_RUN": "run-1"}, "Only the user"),
    ]
    for entry_id, env, expected_error in cases:
        result = machine.run_cli("publish", "d-first", entry_id, env=env, check=False)
        assert result.returncode == 1
        assert expected_error in result.stderr
        assert secret not in result.stdout + result.stderr
    assert machine.run_json("publish")["pages"] == []


def test_email_addresses_and_home_paths_produce_warnings(machine, project):
    text = "連絡はpat@example.comへ。 See /Users/pat/notes.txt, not docs/home/x."
    entry_id = memory_commands.remember_entry(project, text)
    warnings = [line for line in machine.run_cli("publish", entry_id).stdout.splitlines() if line.startswith("Note:")]
    assert warnings == [
        "Note: it contains an e-mail address: pat@example.com",
        "Note: it contains a home path: /Users/pat/notes.txt",
    ]


def test_markdown_is_rendered_in_the_page_and_the_feed(machine, project):
    text = "## Plan\n**Bold** <b>raw</b> [link](javascript:alert(1)) ![chart](https://example.com/a.png)"
    machine.write_file("memory/diary.json", json.dumps([*ENTRIES, {"id": "d-markdown", "content": text}]))
    machine.run_cli("publish", "d-markdown", "--out", "site")
    feed = ElementTree.parse(machine.root / "site" / "feed.xml")
    assert feed.findtext("entry/title", namespaces=ATOM_NAMESPACES).startswith("Plan Bold")
    assert feed.find("entry/content", ATOM_NAMESPACES).get("type") == "html"
    feed_html = feed.findtext("entry/content", namespaces=ATOM_NAMESPACES)
    assert "<h4>Plan</h4>\n<p><strong>Bold</strong> &lt;b&gt;raw" in feed_html
    assert "<a" not in feed_html
    assert "<img" not in feed_html
    assert feed_html in (machine.root / "site" / "index.html").read_text()


def test_corrected_fact_is_refused_and_its_correction_replaces_its_page(machine, project):
    old_id = memory_commands.remember_entry(project, "The database listens on port 5433.", topic="infrastructure")
    machine.run_cli("publish", old_id, "--out", "site")
    new_id = memory_commands.remember_entry(project, "The database listens on port 6543.", replaces=old_id)
    assert f"Publish {new_id} instead" in machine.run_cli("publish", old_id, check=False).stderr
    assert f"outdated, see {new_id}" in machine.run_cli("publish", "--out", "site").stdout
    (page,) = machine.run_json("publish", new_id, "--out", "site")["pages"]
    assert page["outdated"] is None
    assert "5433" not in str(read_files(machine.root / "site"))


def test_entry_that_repeats_a_forgotten_value_produces_a_warning(machine, project):
    text = "The database listens on port 5433."
    copy_id = memory_commands.remember_entry(project, f"Connected. {text}")
    machine.run_cli("forget", memory_commands.remember_entry(project, text, topic="infrastructure"))
    assert machine.run_json("publish", copy_id)["warnings"] == {copy_id: ["an old value: forgotten"]}
