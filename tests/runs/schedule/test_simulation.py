"""Ninety days of three scheduled jobs on two machines and one remote. Only the clock and the model are fake."""

import json
import os
import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from agent_kit.hosts.claude.host import ClaudeHost
from agent_kit.hosts.protocol import CallResult, StreamEvent
from agent_kit.project import config, pause
from agent_kit.project.config_values import parse_duration
from agent_kit.runs import run_store, runner
from agent_kit.runs.schedule import dispatch
from agent_kit.services import memory_commands
from agent_kit.util import clock, files

TIMEZONE = ZoneInfo("Africa/Casablanca")  # its UTC offset changed on 10 March and 14 April 2024, both at about 02:00
START_TIME = datetime(2024, 2, 1, tzinfo=UTC)
DAY_COUNT = 90
FREQUENT_TICK_DAYS = (0, 38, 73)  # the first day and the two offset changes
JOBS = {
    "report": {"cron": "30 2 * * 0,3"},
    "triage": {"every": "2d", "when": 'test -e "$HOME/has-issues"'},
    "upgrade": {"every": "7d", "auto_apply": True},
}
REPORT_WEEKDAYS = (2, 6)
ISSUE_DAYS = {day for day in range(DAY_COUNT) if day % 12 < 4}  # on which the `when` of triage succeeds
RETENTION_DAYS = 5
RUN_USD = 2
DAY_USD = 1.5
RATE_LIMIT_SECONDS = 2 * 86400
CRASH_EXIT_CODE = 9
SUSPENDED_DAYS = {
    "a": {*range(8, 11), *range(50, 60), *range(70, 82)},
    "b": {*range(7, 11), *range(20, 30), *range(74, 82)},
}
OFFLINE_DAYS = {*range(15, 18), *range(44, 47), *range(62, 66)}
FAULTS_BY_DAY = {
    3: "crash",
    13: "rate_limit",
    24: "crash",
    32: "expensive",
    34: "rate_limit",
    42: "crash",
    67: "expensive",
    84: "crash",
}


class Simulation:
    """The fake clock and model, and the machines that share them."""

    def __init__(self, machines, remote, log_path):
        self.machines = machines
        self.configs = {name: config.load_config(machine.project) for name, machine in machines.items()}
        self.remote = remote
        self.log_path = log_path  # a file, because a crashing run is a forked process
        self.now = START_TIME
        self.random = random.Random(5)
        self.pending_faults = []  # each is injected into the next run that starts
        self.current_fault = ""
        self.current_machine_name = ""
        self.skipped_manual_run_count = 0
        self.file_counts = []

    def run_session(self, project, call, on_event):
        """Fake the host: write a transcript, one memory entry and for one job a file, then inject `current_fault`."""
        session_id = str(uuid4())
        usd = DAY_USD if self.current_fault == "expensive" else 0.25
        on_event(StreamEvent("session", session_id))
        on_event(StreamEvent("usage", usd=usd))
        record = {
            "type": "assistant",
            "sessionId": session_id,
            "uuid": session_id,
            "cwd": str(project.root),
            "timestamp": self.now.isoformat(),
            "message": {"content": [{"type": "text", "text": "Worked."}]},
        }
        transcript_path = project.root.parent / f"home/.claude/projects/p/{session_id}.jsonl"
        files.write_atomic(transcript_path, json.dumps(record) + "\n")
        if call.directory.name == "upgrade":
            (call.directory / session_id).touch()
        session = {
            "job": call.directory.name,
            "id": session_id,
            "usd": usd,
            "machine": self.current_machine_name,
            "time": self.now.timestamp(),
            "entry_id": memory_commands.remember_entry(project, f"Work of {session_id}."),
            "fault": self.current_fault,
            "max_usd": call.max_usd,
        }
        with self.log_path.open("a") as log_file:
            print(json.dumps(session), file=log_file)
        fault = self.current_fault
        self.current_fault = ""
        self.now += timedelta(minutes=1)
        if fault == "crash":
            os._exit(CRASH_EXIT_CODE)
        if fault == "rate_limit":
            return CallResult(outcome="rate_limited", usd=usd, resets_at=self.now.timestamp() + RATE_LIMIT_SECONDS)
        return CallResult(outcome="ok", usd=usd)

    def read_sessions(self):
        return [json.loads(line) for line in (files.read_if_exists(self.log_path) or b"").splitlines()]

    def run_tick(self, name):
        """Run one tick on the machine `name`. Return the fault that was injected, or None."""
        project = self.machines[name].project
        self.current_machine_name = name
        self.current_fault = self.pending_faults[0] if self.pending_faults else ""
        os.environ["HOME"] = str(self.machines[name].home)
        previous_session_count = len(self.read_sessions())
        self.now += timedelta(minutes=1)
        if self.current_fault == "crash":
            run_tick_in_child_process(project, self.configs[name])
        else:
            list(dispatch.run_tick(project, self.configs[name]))
        for path in project.state_directory.glob("conversations/*"):  # modification times follow the fake clock
            timestamp = min(path.stat().st_mtime, self.now.timestamp())
            os.utime(path, (timestamp, timestamp))
        if self.pending_faults and len(self.read_sessions()) > previous_session_count:
            return self.pending_faults.pop(0)
        return None

    def set_online(self, is_online):
        offline_path = self.remote.with_name("offline.git")
        if is_online and not self.remote.exists():
            offline_path.rename(self.remote)
        elif not is_online and self.remote.exists():
            self.remote.rename(offline_path)

    def run_day(self, day):
        if day in FAULTS_BY_DAY:
            self.pending_faults.append(FAULTS_BY_DAY[day])
        self.set_online(day not in OFFLINE_DAYS)
        for machine in self.machines.values():
            (machine.home / "has-issues").unlink(missing_ok=True)
            if day in ISSUE_DAYS:
                (machine.home / "has-issues").touch()
        for minutes in (0, 95, 155) if day in FREQUENT_TICK_DAYS else (155,):
            self.now = START_TIME + timedelta(days=day, minutes=minutes)
            for name in self.random.sample("ab", 2):
                if day not in SUSPENDED_DAYS[name] and self.run_tick(name) == "expensive":
                    manual_run = runner.execute_run(self.machines[name].project, self.configs[name])
                    self.skipped_manual_run_count += manual_run.outcome == "skipped"
        for name, machine in self.machines.items():
            self.file_counts += count_retained_files(machine)
            assert not pause.get_pause_reason(machine.project), name


def run_tick_in_child_process(project, project_config):
    if child_pid := os.fork():
        _, wait_status = os.waitpid(child_pid, 0)
        assert os.waitstatus_to_exitcode(wait_status) in (0, CRASH_EXIT_CODE)
        return
    try:
        list(dispatch.run_tick(project, project_config))
        os._exit(0)
    finally:
        os._exit(1)


def count_retained_files(machine):
    """Return the number of files in each directory that grows with every run."""
    project = machine.project
    directories = [
        project.state_directory / name for name in ("runs", "run-logs", "spend", "transcripts", "conversations")
    ]
    directories += [project.sessions_directory, machine.home / ".claude/projects/p"]
    return [len(list(directory.glob("*"))) for directory in directories]


def select_sessions(sessions, job_name):
    return [session for session in sessions if session["job"] == job_name]


def get_local_date(session):
    return datetime.fromtimestamp(session["time"], TIMEZONE).date()


def get_slot(session):
    """Return the date of the latest cron slot, or the index of the interval, at the time of `session`."""
    if every := JOBS[session["job"]].get("every"):
        return session["time"] // parse_duration(every)
    dates = (get_local_date(session) - timedelta(days=days) for days in range(7))
    return next(slot_date for slot_date in dates if slot_date.weekday() in REPORT_WEEKDAYS)


def assert_no_slot_ran_twice(sessions):
    assert max(Counter((session["job"], get_slot(session)) for session in sessions).values()) == 1


def assert_no_job_starved(sessions):
    """Each job ran in every slot that began while both machines were awake and online, if its `when` succeeded."""
    used_slots = {(session["job"], get_slot(session)) for session in sessions}
    assert {("report", date(2024, 3, 10)), ("report", date(2024, 4, 14))} <= used_slots
    for day in set(range(1, DAY_COUNT)) - OFFLINE_DAYS - SUSPENDED_DAYS["a"] - SUSPENDED_DAYS["b"]:
        timestamp = (START_TIME + timedelta(days=day, hours=3)).timestamp()
        for job_name in JOBS:
            slot = get_slot({"job": job_name, "time": timestamp})
            is_new_slot = slot != get_slot({"job": job_name, "time": timestamp - 86400})
            if is_new_slot and (job_name != "triage" or day in ISSUE_DAYS):
                assert (job_name, slot) in used_slots, day
    for session in select_sessions(sessions, "triage"):
        assert (get_local_date(session) - START_TIME.date()).days in ISSUE_DAYS


def assert_reservations_fit_the_daily_cap(sessions):
    usd_by_day = Counter()
    for session in sessions:
        key = (session["machine"], get_local_date(session))
        assert usd_by_day[key] + session["max_usd"] <= DAY_USD
        usd_by_day[key] += session["usd"]


def assert_rate_limits_were_respected(sessions):
    for limited in sessions:
        if limited["fault"] == "rate_limit":
            delays = [
                session["time"] - limited["time"] for session in sessions if session["machine"] == limited["machine"]
            ]
            assert not any(0 < delay < RATE_LIMIT_SECONDS for delay in delays)


def assert_each_entry_is_stored_once(machine, sessions):
    lines = (machine.project.memory_directory / "experiences.jsonl").read_text().splitlines()
    id_counts = Counter(json.loads(line)["id"] for line in lines)
    assert [id_counts[session["entry_id"]] for session in sessions] == [1] * len(sessions)


@pytest.fixture
def simulation(machine, tmp_path, monkeypatch):
    remote = tmp_path / "remote.git"
    machine.run_git("init", "-q", "--bare", remote)
    machines = {name: machine.create_clone(name) for name in "ab"}
    for clone in machines.values():
        clone.run_cli("init", "--remote", remote)
        clone.write_config(
            jobs=JOBS,
            schedule={"timezone": TIMEZONE.key},
            limits={"run_usd": RUN_USD, "day_usd": DAY_USD},
            learning={"drafter": "offline"},
            retention_days=RETENTION_DAYS,
            notify=True,
        )
    simulation = Simulation(machines, remote, tmp_path / "sessions.jsonl")
    monkeypatch.setattr(clock, "now", lambda: simulation.now)
    monkeypatch.setattr(ClaudeHost, "run_session", staticmethod(simulation.run_session))
    return simulation


@pytest.mark.slow
def test_ninety_days_repeat_no_slot_exceed_no_cap_lose_no_entry_and_bound_disk_use(simulation):
    for day in range(DAY_COUNT):
        simulation.run_day(day)

    sessions = simulation.read_sessions()
    assert_no_slot_ran_twice(sessions)
    assert_no_job_starved(sessions)
    assert_rate_limits_were_respected(sessions)
    assert Counter(session["fault"] for session in sessions if session["fault"]) == Counter(FAULTS_BY_DAY.values())
    assert {session["machine"] for session in sessions} == {"a", "b"}
    assert simulation.skipped_manual_run_count == 2
    assert_reservations_fit_the_daily_cap(sessions)
    for name in "aba":
        simulation.machines[name].run_cli("sync")
    for machine in simulation.machines.values():
        assert_each_entry_is_stored_once(machine, sessions)
        assert "running" not in [run.outcome for run in run_store.iter_recent_runs(machine.project)]
    assert 0 < max(simulation.file_counts) <= RETENTION_DAYS + 2 * len(JOBS)
    for session in select_sessions(sessions, "upgrade"):
        machine = simulation.machines[session["machine"]]
        machine.run_git("cat-file", "-e", f"agent-kit/upgrade:{session['id']}")
    run_counts = dict(Counter(session["job"] for session in sessions))
    print(f"Runs: {run_counts}; at most {max(simulation.file_counts)} files in one directory")
