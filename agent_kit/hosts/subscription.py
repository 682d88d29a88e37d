"""Suspending scheduled calls while a subscription is billed for extra usage or is close to a usage limit."""

from datetime import datetime

from agent_kit.hosts.protocol import SubscriptionUsage, UsageWindow
from agent_kit.project import Project, alerts, pause
from agent_kit.project.config import LimitsConfig, get_timezone, load_config_with_fallback
from agent_kit.util import clock


def apply_usage_limits(project: Project, usage: SubscriptionUsage) -> None:
    """Suspend scheduled calls and post an alert if `usage` exceeds the limits. Otherwise end such a suspension."""
    config = load_config_with_fallback(project)
    reason, resets_at = _find_exceeded_limit(usage, config.limits)
    if not reason:
        if (project.alerts_directory / pause.SUBSCRIPTION_ALERT_KEY).exists():
            project.rate_limit_reset_path.unlink(missing_ok=True)
            alerts.clear_alert(project, pause.SUBSCRIPTION_ALERT_KEY)
        return
    reset_time = pause.set_rate_limit_reset(project, resets_at)
    local_time = datetime.fromtimestamp(reset_time).astimezone(get_timezone(config))
    text = f"{reason} Scheduled runs and drafting wait until {local_time:%Y-%m-%d %H:%M %Z}, or `agent-kit resume`."
    expiry_days = (reset_time - clock.now().timestamp()) / clock.SECONDS_PER_DAY
    alerts.post_alert(project, pause.SUBSCRIPTION_ALERT_KEY, text, expiry_days=expiry_days)


def _find_exceeded_limit(usage: SubscriptionUsage, limits: LimitsConfig) -> tuple[str, float | None]:
    """Return the reason to wait, which is empty if there is none, and when the last such limit resets."""
    windows = [window for window in usage.windows if _is_exceeded(window, limits)]
    reset_times = [window.resets_at or 0 for window in windows]
    if usage.is_extra_usage and not limits.extra_usage:
        reason = "The subscription is on paid extra usage (limits.extra_usage is false)."
        return reason, max([usage.resets_at or 0, *reset_times])
    if not windows:
        return "", None
    window = max(windows, key=lambda window: window.resets_at or 0)
    reason = (
        f"The subscription's {window.name} usage window is at {window.percent:.0f}% "
        f"(limits.usage_percent is {limits.usage_percent:g})."
    )
    return reason, window.resets_at


def _is_exceeded(window: UsageWindow, limits: LimitsConfig) -> bool:
    has_reset = bool(window.resets_at and window.resets_at <= clock.now().timestamp())
    return window.percent > limits.usage_percent and not has_reset
