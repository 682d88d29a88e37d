"""The cases for commands that call no model."""

from learning_helpers import Transcript, make_user_turn

from agent_kit.memory import reader
from agent_kit.services import goal_commands, memory_commands
from speed.measurement import Case
from speed.scenario import OLD_EXPERIENCE_ID, QUERY, Scenario, generate_text

_CORRECTION_COUNT = 20


def _define_case(name, *arguments, is_repeatable=True):
    """Return the case that runs the command line `name` with `arguments`. A callable one gets the Scenario."""

    def measure_case(scenario):
        values = [argument(scenario) if callable(argument) else argument for argument in arguments]
        return scenario.time_cli(*name.partition(",")[0].split(), *values)

    return Case(name, measure_case, is_repeatable)


def _generate_text(_scenario):
    return generate_text()


def _create_blocked_goal(scenario):
    return goal_commands.block_goal(scenario.project, scenario.create_goal(), "")


def _create_approved_rule(scenario):
    return scenario.create_candidate(approve=True)


def _create_transcript(scenario):
    return Transcript(scenario.machine, make_user_turn(generate_text())).path


def _build_wrap_arguments():
    return ["wrap", "--summary", generate_text(), "--diary", generate_text(), "--experience", generate_text()]


def time_wrap(scenario):
    return scenario.time_cli(*_build_wrap_arguments())


def _time_pin(scenario):
    fact_id = scenario.create_fact()
    measurement = scenario.time_cli("pin", fact_id)
    memory_commands.set_pinned(scenario.project, fact_id, pinned=False)  # the space for pinned facts is limited
    return measurement


def _time_recall_after_corrections(scenario):
    if not reader.read_replacements(scenario.project):
        for _ in range(_CORRECTION_COUNT):
            memory_commands.remember_entry(scenario.project, generate_text(), replaces=scenario.take_old_experience())
        scenario.machine.run_cli("recall", QUERY)  # refreshes the caches
    return scenario.time_cli("recall", QUERY)


def _get_remote_size(scenario):
    return sum(path.stat().st_size for path in (scenario.remote_directory / "objects").rglob("*") if path.is_file())


def _time_sync_after(scenario, arguments):
    scenario.machine.run_cli("sync")
    scenario.machine.run_cli(*arguments)
    old_size = _get_remote_size(scenario)
    measurement = scenario.time_cli("sync")
    return measurement._replace(remote_growth_bytes=_get_remote_size(scenario) - old_size)


def _time_diverged_sync(scenario):
    scenario.peer.run_cli(*_build_wrap_arguments())
    scenario.peer.run_cli("sync")
    time_wrap(scenario)
    return scenario.time_cli("sync")


def _time_service_command(scenario, action, opposite_action):
    """Time `schedule ACTION`, on the scripts that replace the service managers."""
    scenario.machine.run_cli("schedule", opposite_action)
    measurement = scenario.time_cli("schedule", action)
    scenario.machine.run_cli("schedule", "uninstall")
    return measurement


def _time_pause(scenario):
    measurement = scenario.time_cli("pause")
    scenario.machine.run_cli("resume")
    return measurement


def _time_resume(scenario):
    scenario.machine.run_cli("pause")
    return scenario.time_cli("resume")


def _time_uninstall(scenario):
    measurement = scenario.time_cli("uninstall")
    scenario.machine.run_cli("init", "--agent", "claude")
    return measurement


CASES = [
    _define_case("--help"),
    _define_case("restore"),
    _define_case("recall", QUERY),
    _define_case("recall --json --since 2000-01-01 --kind experience", QUERY),
    Case(f"recall, after {_CORRECTION_COUNT} corrections", _time_recall_after_corrections),
    _define_case("show, an experience", OLD_EXPERIENCE_ID),
    _define_case("show, by a prefix of the id", OLD_EXPERIENCE_ID[:-2]),
    _define_case("show, a session", "session-1"),
    _define_case("show experiences"),
    _define_case("show diary"),
    _define_case("goal list"),
    _define_case("status"),
    _define_case("review"),
    _define_case("rules"),
    _define_case("runs"),
    _define_case("logs"),
    _define_case("schedule status"),
    _define_case("remember", _generate_text),
    _define_case("remember --topic benchmark", _generate_text),
    _define_case("remember --replaces", Scenario.take_old_experience, _generate_text),
    _define_case("remember --global", _generate_text),
    Case("pin", _time_pin),
    _define_case("unpin", lambda scenario: scenario.create_fact(pin=True)),
    Case("wrap", time_wrap),
    _define_case("answer", Scenario.create_question, _generate_text),
    _define_case("goal add", _generate_text),
    _define_case("goal edit", Scenario.create_goal, _generate_text),
    _define_case("goal done", Scenario.create_goal),
    _define_case("goal cancel", Scenario.create_goal),
    _define_case("goal block", Scenario.create_goal),
    _define_case("goal unblock", _create_blocked_goal),
    _define_case("forget", Scenario.take_old_experience),
    _define_case("propose", _generate_text),
    _define_case("approve", Scenario.create_candidate),
    _define_case("reject", Scenario.create_candidate),
    _define_case("retire", _create_approved_rule),
    _define_case("learn --drafter offline", _create_transcript),
    _define_case("publish", Scenario.take_old_experience, "--yes"),
    _define_case("runs diff", Scenario.create_run),
    _define_case("runs apply", Scenario.create_run),
    _define_case("runs discard", Scenario.create_run),
    Case("pause", _time_pause),
    Case("resume", _time_resume),
    Case("schedule install", lambda scenario: _time_service_command(scenario, "install", "uninstall")),
    Case("schedule uninstall", lambda scenario: _time_service_command(scenario, "uninstall", "install")),
    Case("sync, after remember", lambda scenario: _time_sync_after(scenario, ["remember", generate_text()])),
    Case("sync, after wrap", lambda scenario: _time_sync_after(scenario, _build_wrap_arguments())),
    _define_case("sync, no changes"),
    Case("sync, after wrap on both sides", _time_diverged_sync),
    _define_case("init"),
    Case("uninstall", _time_uninstall),
    _define_case("demo", is_repeatable=False),
    Case("recall, building the index", lambda scenario: scenario.index_build_measurement, is_repeatable=False),
    Case("sync, importing all of memory", lambda scenario: scenario.first_sync_measurement, is_repeatable=False),
]
