"""The memory pages, over HTTP."""

import json

import pytest
from web_forms import follow_link
from web_helpers import WebClient, run_web_server

from agent_kit.services.deletion import plan_deletion
from agent_kit.services.memory_commands import remember_entry, wrap_session
from agent_kit.util import clock

pytestmark = pytest.mark.slow


def test_entry_lists_reflect_added_replaced_and_deleted_entries(machine, project, client):
    now = clock.format_iso_timestamp()
    today = now[:10]
    entries = [{"timestamp": now, "type": "lesson", "description": f"Lesson {index}."} for index in range(60)]
    machine.write_file("memory/experiences.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))
    assert ": 60 entries" in client.get("memory").text
    assert "Lesson 59." in client.get("notes").text
    assert "Lesson 0." in client.get("notes", page=99).text

    replaced_id = remember_entry(project, "Port 80")
    deleted_id = remember_entry(project, "Private matter")
    remember_entry(project, "Port 8080", kind="fix", replaces=replaced_id)
    plan_deletion(project, deleted_id).apply()
    day_page = client.get("notes", day=today, page="x").text
    assert "Port 8080" in day_page
    assert "Port 80<" not in day_page
    assert "Private matter" not in day_page
    filtered_list = client.get("notes", title="fix").text.partition('class="card list"')[2]
    assert "Port 8080" in filtered_list
    assert "Lesson" not in filtered_list


def test_secret_in_a_manual_edit_is_redacted(machine, client):
    secret = "ghp_" + "a1B2" * 9
    diary = [f"Typed by hand: {secret}", {"date": "some day", "content": "\ud800"}]
    machine.write_file("memory/diary.json", json.dumps(diary))
    machine.write_file("memory/working_memory.md", f"## Keys\nTyped by hand: {secret}\n")
    for response in (client.get("diary"), client.get("memory"), client.get("search", q="typed")):
        assert response.status == 200
        assert "by hand" in response.text
        assert secret not in response.text


def test_corrupt_file_is_reported(machine, client):
    machine.write_file("memory/goals.json", "{broken")
    assert "goals.json is not valid JSON" in client.get("memory").text


def test_handoffs_are_grouped_by_branch_and_rendered_without_escapes(machine, project, client):
    wrap_session(project, {"summary": "## State\n```sh\n# reload\n```"})
    machine.run_git("checkout", "-qb", "feature")
    wrap_session(project, {"summary": "**Other** work"})
    machine.run_git("checkout", "-q", "main")
    main_section, _, feature_section = client.get("memory").text.partition("<code>feature</code>")
    assert "<code>main</code>" in main_section
    assert "<h4>State</h4>\n<pre><code># reload\n" in main_section
    assert "<strong>Other</strong> work" in feature_section
    assert "\\#" not in client.get("search", q="reload").text


def test_calendar_links_every_day_that_has_entries(machine, client):
    entries = [{"timestamp": f"2025-03-{day:02}T12:00:00", "description": f"Day {day}."} for day in range(1, 32)]
    machine.write_file("memory/experiences.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))
    assert "month=2025-03" in client.get("memory").text
    month_page = client.get("memory", month="2025-03")
    assert "tabindex" not in month_page.text
    for day in (1, 17, 31):
        assert f"Day {day}." in follow_link(client, month_page, str(day)).text
    assert "Day 5." in client.get("notes", day="2025/3/5").text
    assert client.get("notes", day="soon").status == 400


@pytest.mark.parametrize(("zone", "day"), [("Asia/Tokyo", 6), ("America/Los_Angeles", 5)])
def test_pages_agree_on_the_local_date(machine, project, zone, day):
    entry = {"id": "d-late", "date": "2025-03-05", "timestamp": "2025-03-05T23:30:00+00:00", "content": "Late entry"}
    machine.write_file("memory/diary.json", json.dumps([entry]))
    with run_web_server(machine, env={"TZ": zone}) as login_url:
        client = WebClient(login_url)
        assert "Late entry" in client.get("notes", day=f"2025-03-0{day}").text
        assert f"{day} March 2025: 1 entry" in client.get("memory", month="2025-03").text
        for response in (client.get("diary"), client.get("show", id="d-late"), client.get("search", q="late")):
            assert f"{day} Mar" in response.text
