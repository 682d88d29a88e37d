"""Showing a file, a session or a missing record, over HTTP."""

import json

import pytest
from web_forms import follow_link

pytestmark = pytest.mark.slow


def test_auto_memory_index_links_only_to_files_in_memory(machine, client):
    machine.write_file("README.md", "Outside memory")
    machine.write_file("memory/auto/MEMORY.md", "- [Invoices](請求書.md)\n- [Outside](../../README.md)\n")
    machine.write_file("memory/auto/請求書.md", "\ufeff# Tax\r\nIncluded.\r\n")
    index_page = follow_link(client, client.get("files"), "auto/MEMORY.md")
    assert '<a title="../../README.md">Outside</a>' in index_page.text
    assert "<h3>Tax</h3>" in follow_link(client, index_page, "Invoices").text
    assert client.get("show", id="../README.md").status == 404


def test_session_that_is_not_archived_shows_its_entries(machine, client):
    entries = [{"id": f"e-{text}", "description": f"The {text} entry", "session": "remote"} for text in ("a", "b")]
    machine.write_file("memory/experiences.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))
    response = follow_link(client, client.get("show", id="e-a"), "remote")
    assert response.status == 200
    assert "not archived on this machine" in response.text
    assert "The b entry" in response.text
