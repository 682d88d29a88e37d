"""The keys of the alerts that runs and the scheduler post. They are stored as file names."""

BUDGET_LIMIT = "limit"
JOB_PAUSED = "job-paused"
LEASE = "lease"
SCHEDULER = "scheduler"
SCHEDULER_CONFIG = "scheduler-config"
SERVICE_LOGIN = "run-service"  # posted by `doctor`, and cleared by the next scheduled run
BY_OUTCOME = {
    "failed": "run-failed",
    "auth": "run-auth",
    "timeout": "run-timeout",
    "budget": "run-budget",
    "rate_limited": "run-rate_limited",
}
SCHEDULER_KEYS = (SCHEDULER, SCHEDULER_CONFIG, LEASE)
