"""The line that the start hook shows to the user."""

import json

import pytest
from run_helpers import run_script

from agent_kit.project import alerts
from agent_kit.runs import review, summaries
from agent_kit.services import memory_commands
from agent_kit.services.briefing import build_briefing
from agent_kit.setup import install

pytestmark = pytest.mark.slow


def initialize_with_question(machine, **options):
    install.init_project(machine.root, install.InitOptions(**{"agent": "claude", **options}))
    memory_commands.wrap_session(machine.project, {"questions": ["Which port?"]})


def get_user_message(machine):
    return build_briefing(machine.project, "claude", is_hook=True).user_message


def test_message_counts_each_part_of_the_inbox(machine):
    initialize_with_question(machine)
    for rule in ("Lint first", "Never push to main"):
        machine.run_cli("propose", rule)
    run_script(machine, "echo one > a.txt")
    run_script(machine, "echo two > b.txt")
    summaries.save_summaries(machine.project)
    alerts.post_alert(machine.project, "sync", "The remote refused the push.")

    assert get_user_message(machine).startswith("agent-kit: 1 unreviewed job, 1 question, 2 candidates, 1 alert. ")


def test_there_is_no_message_once_everything_is_decided(machine):
    install.init_project(machine.root, install.InitOptions(agent="claude"))
    run = run_script(machine, "echo one > a.txt")
    review.apply_run(machine.project, run.id)

    assert get_user_message(machine) == ""


def test_work_merged_with_git_leaves_the_message_once_it_is_listed(machine):
    install.init_project(machine.root, install.InitOptions(agent="claude"))
    run = run_script(machine, "echo one > a.txt")
    summaries.save_summaries(machine.project)
    machine.run_git("merge", run.branch)

    assert review.list_unreviewed_work(machine.project) == []
    assert get_user_message(machine) == ""


def test_questions_that_the_briefing_omits_are_counted(machine):
    install.init_project(machine.root, install.InitOptions(agent="claude"))
    questions = "".join(f"- Question {index} {'is long ' * 30}?\n" for index in range(100))
    machine.write_file("memory/working_memory.md", f"## Questions for the person\n{questions}")

    assert get_user_message(machine).startswith("agent-kit: 100 questions.")


def test_message_is_in_the_configured_language(machine):
    initialize_with_question(machine, language="ja")

    assert get_user_message(machine).startswith("agent-kit: 質問 1 件。")


def test_message_is_not_repeated_after_compaction(machine):
    initialize_with_question(machine)

    def run_start_hook(source):
        command = (machine.project.hook_script_path, "start", "claude")
        return machine.run_command(*command, input=json.dumps({"source": source})).stdout

    assert "1 question" in json.loads(run_start_hook("startup"))["systemMessage"]
    assert run_start_hook("compact").startswith("# Your memory")


def test_host_sends_a_full_briefing_but_not_the_message_to_the_model(machine, host):
    initialize_with_question(machine, agent=host.name)
    facts = {f"topic{index}": ['A "quoted" fact. ' * 10] for index in range(300)}
    machine.write_file("memory/knowledge.json", json.dumps(facts))
    briefing = build_briefing(machine.project, host.name, is_hook=True)
    assert len(json.dumps(briefing.text)) > 10_000

    host.run_session("Hello")

    sent_text = host.get_sent_text(drafting=False)
    assert 'A "quoted" fact.' in sent_text
    assert briefing.text.splitlines()[-1] in sent_text
    assert "truncated" not in sent_text.partition("# Your memory")[2].partition("## Using your memory")[0]
    assert "agent-kit: 1 question" not in sent_text
