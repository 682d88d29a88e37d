"""Detecting that this process was started by an unattended model call, which may not make the user's decisions."""

import os

from agent_kit.util.errors import KitError

RUN_VARIABLE = "AGENT_KIT_RUN"  # the run's ID, inside an unattended run
WORKER_VARIABLE = "AGENT_LEARNING_WORKER"  # "1" inside a drafting or verification call


def is_unattended_run() -> bool:
    """Return whether this process is inside a run, a drafting call or a verification call."""
    return bool(os.environ.get(RUN_VARIABLE) or os.environ.get(WORKER_VARIABLE))


def require_user(action: str) -> None:
    """Raise KitError inside an unattended run. `action` is a verb phrase, such as `start a run`."""
    if is_unattended_run():
        raise KitError(f"Only the user may {action}, and this is an unattended run. Leave a question with `wrap`.")
