"""The web UI and the published site, in real headless Chromium."""

import json
import shlex
import shutil
from urllib.parse import urlencode

import pytest
from run_helpers import run_script
from web_helpers import create_rule_candidate, read_instructions, run_web_server

from agent_kit.hosts.turns import Turn
from agent_kit.learning.candidates.store import load_candidates
from agent_kit.learning.ingest.transcript_archive import append_turns
from agent_kit.learning.install.fact_changes import list_current_facts
from agent_kit.project.pause import pause_project
from agent_kit.reports.inbox import load_inbox
from agent_kit.runs import run_store
from agent_kit.services.memory_commands import remember_entry, wrap_session
from agent_kit.util import clock

pytestmark = pytest.mark.slow

CHROMIUM_PATH = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
VIEWPORT_WIDTH = 360
MARKUP = "\"'></textarea></title><script>document.title='ran'</script><img src=x id=injected>{{7*7}}\u202e" + "w" * 80


@pytest.fixture
def page(home):
    if not CHROMIUM_PATH:
        pytest.skip("Chromium is not on PATH")
    sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH)
        page = browser.new_page(viewport={"width": VIEWPORT_WIDTH, "height": 700})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def activate_control(page, role, name):
    """Press Enter on a link or button, and wait for the navigation."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.press("Enter")


def test_user_edits_and_approves_one_candidate_and_rejects_the_next(machine, project, page):
    approved_id = create_rule_candidate(project, "金額は税込みで書く。", quote="今後は税込みで")
    rejected_id = create_rule_candidate(project, "Use tabs.")
    console_messages = []
    page.on("console", lambda message: console_messages.append(message.text))
    with run_web_server(machine) as login_url:
        page.goto(login_url)
        assert "token" not in page.url + page.evaluate("document.referrer + document.cookie")
        activate_control(page, "link", "金額は税込みで書く。")
        assert page.locator("mark").all_inner_texts() == ["今後は税込みで"]

        activate_control(page, "link", "Edit")
        page.get_by_label("Draft").fill("請求書の金額は税込みで書く。\n見積書も同じ。")
        activate_control(page, "button", "Save the draft")
        added_lines = page.locator(".added").all_text_contents()
        original_instructions = read_instructions(machine)
        assert f"- 請求書の金額は税込みで書く。 <!-- {approved_id} -->" in added_lines
        assert "請求書" not in original_instructions

        activate_control(page, "button", "Approve")
        assert read_instructions(machine).splitlines() == original_instructions.splitlines() + added_lines
        assert page.get_by_role("status").inner_text() == f"Approved {approved_id}."

        page.get_by_label("Reason for rejecting").fill("A one-off")
        activate_control(page, "button", "Reject")
        assert "Nothing is waiting for review" in page.inner_text("main")
    assert load_candidates(project)[rejected_id].decisions[-1].reason == "A one-off"
    assert not console_messages


def test_user_applies_a_run_answers_a_question_and_corrects_a_fact(machine, project, page):
    run_script(machine, "echo 'keep zeros' > importer.txt")
    wrap_session(project, {"questions": ["One invoice or two?"]})
    remember_entry(project, "The feed is in UTF-8.", topic="feed")
    with run_web_server(machine) as login_url:
        page.goto(login_url)
        activate_control(page, "link", "Review diff")
        assert page.locator(".added").all_text_contents() == ["keep zeros"]
        activate_control(page, "button", "Apply")
        assert page.get_by_role("status").inner_text() == "Applied 1 run of agent-kit/default."

        page.get_by_label("Your answer").fill("二通にしてください。")
        activate_control(page, "button", "Answer")
        assert "Nothing is waiting for review" in page.inner_text("main")

        for link_name in ("Memory", "Knowledge", "The feed is in UTF-8."):
            activate_control(page, "link", link_name)
        activate_control(page, "link", "Correct")
        page.get_by_label("Corrected text").fill("The feed is in Shift_JIS.")
        activate_control(page, "button", "Save the correction")
    assert machine.run_git("show", "HEAD:importer.txt") == "keep zeros"
    assert "A: 二通にしてください。" in machine.run_cli("show", "experiences").stdout
    assert [fact.text for fact in list_current_facts(project)] == ["The feed is in Shift_JIS."]


def test_selections_survive_an_answer_and_a_double_click_submits_them_once(machine, project, page):
    approved_id = create_rule_candidate(project, "Use tabs.")
    rejected_id = create_rule_candidate(project, "Write tests first.")
    skipped_id = create_rule_candidate(project, "Sign each commit.")
    wrap_session(project, {"questions": ["One invoice or two?", "Which currency?"]})
    with run_web_server(machine) as login_url:
        page.goto(login_url)
        page.get_by_role("radiogroup", name=approved_id).get_by_label("Approve").check()
        page.get_by_role("radiogroup", name=rejected_id).get_by_label("Reject").check()
        page.get_by_label("Your answer").first.fill("Two.")
        page.get_by_label("Your answer").last.fill("Unfinished")
        activate_control(page, "button", "Answer")
        assert "Use tabs." not in read_instructions(machine)

        page.get_by_role("button", name="Submit decisions").dblclick(delay=30)
        page.get_by_text("Approved 1.").wait_for()
        assert page.get_by_role("status").inner_text() == "Approved 1. Rejected 1."
        assert page.get_by_role("alert").count() == 0
        assert page.get_by_label("Your answer").input_value() == "Unfinished"
    assert read_instructions(machine).count("Use tabs.") == 1
    assert [report.id for report in load_inbox(project).candidates] == [skipped_id]


def test_approve_is_in_the_viewport_for_a_long_draft(machine, project, page):
    rule_id = create_rule_candidate(project, "Reconcile each account. " * 270, quote="Reconcile them.")
    with run_web_server(machine) as login_url:
        page.goto(login_url)
        page.goto(f"{page.url}item?id={rule_id}")
        assert page.get_by_role("button", name="Approve").bounding_box()["y"] < page.viewport_size["height"]
        assert page.inner_text("main").count("Reconcile each account.") < 280


def store_markup_everywhere(machine, project):
    """Put MARKUP in every kind of stored text, and return the routes and parameters of the pages that show it."""
    approved_id = create_rule_candidate(project, f"Old {MARKUP}", approve=True)
    waiting_id = create_rule_candidate(
        project, f"New {MARKUP}", conflict_ids=[approved_id], quote=MARKUP, session_id="session-1"
    )
    turns = [Turn("1", "human", MARKUP), Turn("2", "tool", "", command=MARKUP)]
    append_turns(project, "session-1", "claude", iter(turns))
    wrap_input = {
        "summary": MARKUP,
        "questions": [MARKUP],
        "goals": {"add": [MARKUP]},
        "knowledge": {MARKUP: [MARKUP]},
        "experiences": [{"type": MARKUP, "description": MARKUP}],
    }
    saved_ids = wrap_session(project, wrap_input)
    diary_entry = dict.fromkeys(("id", "title", "content", "date", MARKUP), MARKUP)
    machine.write_file("memory/diary.json", json.dumps([diary_entry]))
    denied_call = run_store.DeniedToolCall(MARKUP, MARKUP, MARKUP)
    run = run_store.create_run(outcome="denied", text=MARKUP, changed=[MARKUP], refused=[denied_call])
    run_store.save_run(project, run)
    delivered_run = run_script(machine, f"echo {shlex.quote(MARKUP)} > '<img src=x id=injected>'")
    pause_project(project, MARKUP)
    return [
        *((route, {}) for route in ("", "rules", "memory", "diary", "notes", "goals", "runs")),
        ("forget", {"id": MARKUP}),
        ("correct", {"id": saved_ids["knowledge"][0]}),
        ("goal", {"id": saved_ids["goals"][0]}),
        *(("show", {"id": record_id}) for record_id in (MARKUP, run.id, f"missing {MARKUP}")),
        ("show", {"id": "session-1", "item": waiting_id}),
        ("run", {"id": delivered_run.id}),
        ("item", {"id": waiting_id, approved_id: "replace"}),
        ("item", {"id": waiting_id, "action": "edit"}),
        ("item", {"id": approved_id, "action": "retire"}),
        ("notes", {"kind": "knowledge", "title": MARKUP}),
        ("notes", {"day": clock.format_iso_timestamp()[:10]}),
        ("search", {"q": MARKUP}),
    ]


def test_every_page_escapes_markup_and_fits_a_narrow_viewport(machine, project, page):
    requests = store_markup_everywhere(machine, project)
    machine.run_cli("publish", MARKUP, "--out", "site", "--title", MARKUP)
    with run_web_server(machine) as login_url:
        page.goto(login_url)
        urls = [f"{page.url}{route}?{urlencode(params)}" for route, params in requests]
        for url in (*urls, (machine.root / "site" / "index.html").as_uri()):
            page.goto(url)
            text, injected_count, width = page.evaluate(
                "[document.body.innerText + (document.querySelector('textarea')?.value ?? ''),"
                " document.querySelectorAll('script, #injected').length, document.documentElement.scrollWidth]"
            )
            assert "<script>document.title=" in text, url
            assert "\u202e" not in text, url
            assert injected_count == 0, url
            assert width == VIEWPORT_WIDTH, url
