"""Test an approved rule or skill in new host sessions, in a scratch copy of the checkout, and report what happened."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Literal, NamedTuple

from agent_kit.hosts.instruction_files import list_instruction_files
from agent_kit.hosts.model_calls import log_model_call
from agent_kit.hosts.protocol import Host, SessionCall
from agent_kit.hosts.registry import get_host
from agent_kit.learning.candidates.models import Candidate, get_skill_name
from agent_kit.learning.drafting.structured_call import get_call_limits
from agent_kit.learning.install.change_set import ChangeSet
from agent_kit.learning.install.staged_files import SKILL_FILE_NAME
from agent_kit.project import Project, budget
from agent_kit.project.config import load_config
from agent_kit.project.paths import CONFIG_FILE_NAME, OPT_IN_FILE_NAME
from agent_kit.project.unattended import WORKER_VARIABLE, require_user
from agent_kit.util import clock, files, git
from agent_kit.util.errors import KitError
from agent_kit.util.redact import redact

type _TrialKind = Literal["by name", "by probe"]

MAX_COPIED_FILE_BYTES = 1_000_000
# Files that would make the host or agent-kit run a command in the scratch copy.
_EXCLUDED_FILE_NAMES = (
    "settings.json",
    "settings.local.json",
    "hooks.json",
    ".mcp.json",
    CONFIG_FILE_NAME,
    OPT_IN_FILE_NAME,
)
_COMPLETED_OUTCOMES = ("ok", "denied")


class Trial(NamedTuple):
    """One session of a verification. The field names are `--json` keys."""

    trial: _TrialKind
    prompt: str
    outcome: str
    answer: str
    picked: bool | None  # whether the host loaded the skill; None for a rule, or if the call failed


class VerificationResult(NamedTuple):
    """The field names are `--json` keys."""

    id: str
    time: str
    host: str
    check: str | None
    trials: list[Trial]
    finding: str


def _is_copyable(project: Project, path: Path) -> bool:
    return (
        path.name not in _EXCLUDED_FILE_NAMES
        and path.is_relative_to(project.checkout)
        and not path.is_relative_to(project.memory_directory)
        and path.is_file()
    )


def _copy_checkout(project: Project, scratch_directory: Path) -> None:
    """Copy the instruction files and the tracked files up to `MAX_COPIED_FILE_BYTES` into a new repository."""
    checkout = project.checkout
    tracked_names = git.run_git(checkout, "ls-files", "-z").split(b"\0")
    tracked_paths = [checkout / os.fsdecode(name) for name in tracked_names if name]
    instruction_paths = list_instruction_files(checkout, project.memory_directory)
    for path in {*tracked_paths, *instruction_paths}:
        if not _is_copyable(project, path):
            continue
        if path in instruction_paths or path.stat().st_size <= MAX_COPIED_FILE_BYTES:
            target_path = scratch_directory / path.relative_to(checkout)
            target_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target_path)
    git.run_git(scratch_directory, "init", "--quiet", "--template=")


def _run_trial(
    project: Project, host: Host, directory: Path, kind: _TrialKind, prompt: str, skill_name: str | None
) -> Trial:
    config = load_config(project)
    with budget.meter_call(project, config, "draft", reports_cost=host.reports_cost) as meter:
        call = SessionCall(
            prompt=prompt,
            model=config.run.model if host.name == config.get_host_name(project) else None,
            directory=directory,
            permissions="observe",
            persist=False,
            env={WORKER_VARIABLE: "1"},
            **get_call_limits(config, meter.reservation),
        )
        result = log_model_call(
            f"Verification call to {host.name}", call, lambda: host.run_session(project, call, lambda event: None)
        )
        meter.report_result(result)
    is_picked = None
    if skill_name and (result.outcome in _COMPLETED_OUTCOMES or result.loaded_skills):
        is_picked = skill_name in result.loaded_skills
    return Trial(kind, prompt, result.outcome, redact(result.text), is_picked)


def _run_trials(project: Project, host: Host, skill_name: str | None, probe: str | None) -> list[Trial]:
    """Invoke a skill by name, and then send `probe` unless the skill failed to load."""
    trials = []
    with tempfile.TemporaryDirectory(prefix="agent-kit-verify-") as temporary_directory:
        directory = Path(temporary_directory).resolve()
        _copy_checkout(project, directory)
        if skill_name:
            prompt = host.format_skill_prompt(skill_name)
            trials.append(_run_trial(project, host, directory, "by name", prompt, skill_name))
        if probe and all(trial.picked for trial in trials):
            trials.append(_run_trial(project, host, directory, "by probe", probe, skill_name))
    return trials


def _describe_trials(project: Project, host: Host, trials: list[Trial], skill_name: str | None) -> str:
    last_trial = trials[-1]
    if last_trial.outcome not in _COMPLETED_OUTCOMES and not last_trial.picked:
        return f"Not verified: the session ended as {last_trial.outcome}."
    if not skill_name:
        return "The probe was answered. Compare the answer with the check yourself: agent-kit does not judge it."
    if not trials[0].picked:
        return "The host was not seen to load the skill by its name. Check its SKILL.md."
    if len(trials) == 1:
        return "The skill loads by name. It has no probe: give a task with --probe to see whether the host picks it."
    if last_trial.picked:
        return "The skill loads by name, and the host picked it for the probe."
    finding = "The skill loads by name, but the host did not pick it for the probe"
    skill_path = host.get_skills_directory(project.checkout) / skill_name / SKILL_FILE_NAME
    if warnings := host.list_load_warnings(project.checkout, skill_path, skill_path.read_bytes()):
        return f"{finding}. {' '.join(warnings)}"
    return f"{finding}: its description needs work."


def _mentions_skill(probe: str, skill_name: str) -> bool:
    """Return whether `probe` names the skill. A one-word name may be an ordinary word, so it needs `/` or `$`."""
    prefix = r"\b" if "-" in skill_name else "[/$]"
    return bool(re.search(rf"{prefix}{skill_name}\b", probe))


def _select_probe(candidate: Candidate, user_probe: str | None, skill_name: str | None) -> str | None:
    """Return `user_probe` or the drafted probe. One that names the skill would not test its description."""
    probe = user_probe or candidate.metadata.probe
    if probe and skill_name and _mentions_skill(probe, skill_name):
        if user_probe:
            raise KitError(f"The probe names {skill_name}. Give a task that should trigger it without that.")
        return None
    if not probe and not skill_name:
        raise KitError(f"{candidate.id} has no probe. Give a task that should trigger it: --probe TEXT.")
    return probe


def _save_result(project: Project, candidate: Candidate, result: VerificationResult) -> None:
    """Store the finding for `agent-kit rules`, with the id of the approval to which it applies."""
    results = files.read_json_state(project.verification_results_path, {})
    results[candidate.id] = {
        "time": result.time,
        "host": result.host,
        "finding": result.finding,
        "approval": candidate.decisions[-1].id,
    }
    files.write_atomic(project.verification_results_path, files.encode_json(results))


def verify_candidate(
    project: Project, candidate: Candidate, *, probe: str | None = None, agent: str | None = None
) -> VerificationResult:
    """Run one or two trials of `candidate` on the host named `agent`, by default the configured one."""
    require_user("verify a rule or skill")
    if candidate.state != "adopted":
        raise KitError(f"{candidate.id} is {candidate.state}. To verify it, approve it first.")
    if candidate.kind == "fact":
        raise KitError(f"{candidate.id} changes facts. Only a rule or skill can be verified.")
    if not ChangeSet(project).is_installed(candidate, everywhere=True):
        raise KitError(f"{candidate.id} is not in this checkout. Run `agent-kit rules --apply` first.")
    host = get_host(agent or load_config(project).get_host_name(project))
    if host.name not in project.host_names:
        raise KitError(f"{host.title} is not set up here, so it has no copy of {candidate.id}. Run `agent-kit init`.")
    skill_name = get_skill_name(candidate, candidate.text) if candidate.kind == "skill" else None
    trials = _run_trials(project, host, skill_name, _select_probe(candidate, probe, skill_name))
    result = VerificationResult(
        id=candidate.id,
        time=clock.format_iso_timestamp(),
        host=host.name,
        check=candidate.metadata.check,
        trials=trials,
        finding=_describe_trials(project, host, trials, skill_name),
    )
    _save_result(project, candidate, result)
    return result
