"""The cases for commands that execute the host. The host's own time is excluded, unless the name says otherwise."""

import json
import shutil

from harness import wait_until
from learning_helpers import (
    Transcript,
    configure_with_api_key,
    create_approved_candidate,
    make_agent_turn,
    make_answer,
    make_draft,
    make_user_turn,
)

from speed.measurement import Case
from speed.scenario import generate_text

_DOCTOR_EXIT_CODES = (0, 1)  # 1 on a machine without a sandbox


def _time_learn(scenario):
    rule = generate_text()
    message = f"From now on, always {rule}"
    transcript = Transcript(scenario.machine, make_user_turn(message), make_agent_turn("Understood."))
    scenario.host.reset_server().queue_draft(make_answer(make_draft(rule, message)), when=rule, repeat=True)
    return scenario.time_cli_without_host("learn", transcript.path)


def _time_consolidate(scenario):
    scenario.host.reset_server().queue_draft({"proposals": []})
    return scenario.time_cli_without_host("consolidate")


def _time_verify(scenario):
    scenario.host.reset_server()
    rule_id = create_approved_candidate(scenario.machine, generate_text(), probe="Load the file.")
    return scenario.time_cli_without_host("verify", rule_id)


def _time_run(scenario):
    work_path = scenario.project.get_worktree_directory("default") / "work.txt"
    scenario.host.reset_server().queue_file_write(work_path, generate_text())
    return scenario.time_cli_without_host("run")


def _time_scheduled_run(scenario):
    scenario.host.reset_server()
    configure_with_api_key(scenario.machine, jobs={"scheduled": {"every": "1h"}})
    # The sessions of earlier cases would count as an active user, for whom the scheduler waits.
    for directory in (scenario.project.session_state_directory, scenario.machine.home / ".claude" / "projects"):
        shutil.rmtree(directory, ignore_errors=True)
    measurement = scenario.time_cli_without_host("schedule", "--once")
    configure_with_api_key(scenario.machine)
    return measurement


def _time_run_log(scenario):
    scenario.host.reset_server()
    return scenario.time_cli("runs", "log", scenario.machine.run_json("run")["id"])


def _time_run_stop(scenario):
    host = scenario.host.reset_server().queue_timeout()
    with scenario.use_unwrapped_host(), scenario.start_server("run", "--json") as run_process:
        wait_until(lambda: host.requests)
        measurement = scenario.time_cli("runs", "stop")
        assert json.load(run_process.stdout)["outcome"] == "stopped"
        run_process.wait()
    return measurement


CASES = [
    Case("doctor", lambda scenario: scenario.time_cli_without_host("doctor", allowed_exit_codes=_DOCTOR_EXIT_CODES)),
    Case("doctor, with the host", lambda scenario: scenario.time_cli("doctor", allowed_exit_codes=_DOCTOR_EXIT_CODES)),
    Case("learn", _time_learn),
    Case("consolidate", _time_consolidate),
    Case("verify", _time_verify),
    Case("run", _time_run),
    Case("schedule --once", _time_scheduled_run, is_repeatable=False),
    Case("runs log", _time_run_log),
    Case("runs stop, with the host", _time_run_stop, is_repeatable=False),
]
