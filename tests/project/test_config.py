"""Parsing and loading agent-kit.yaml."""

from pathlib import Path

import pytest

from agent_kit import setup
from agent_kit.project import config, config_values
from agent_kit.util.errors import KitError

CANONICAL_TEXT = "run:\n  permissions: full\n  timeout: 10m\nlearning:\n  auto: false\nlimits:\n  day_usd: 2.5\n"


def test_template_matches_the_defaults():
    assert config.parse_config(Path(setup.__file__).with_name("agent-kit.yaml").read_bytes()) == config.Config()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CANONICAL_TEXT,
        CANONICAL_TEXT.replace("\n", "\r\n"),
        "---\n\n" + CANONICAL_TEXT.replace("\n", "  \n\n") + "schedule:\n",
        CANONICAL_TEXT.upper().replace("10M", "10m"),
        CANONICAL_TEXT.replace("false", "No").replace("2.5", '"2.5"').replace("day_usd", "day-usd"),
    ],
)
def test_formatting_variants_parse_to_the_same_config(text):
    assert config.parse_config(text.encode()) == config.parse_config(CANONICAL_TEXT.encode()) != config.Config()


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("run:\n  timeot: 5m\n", "line 2, run.timeot: unknown key; expected timeout"),
        ("\n\nrun:\n  timeout: 25\n", "line 4, run.timeout: '25' is not a duration"),
        ("run:\n  permissions: all\n", "line 2, run.permissions: expected one of 'observe'"),
        ("limits:\n  day_usd: -1\n", "line 2, limits.day_usd"),
        ("limits:\n  day_usd: nan\n", "line 2, limits.day_usd"),
        ("limits:\n  day_usd: 2,5\n", "line 2, limits.day_usd"),
        ("limits:\n  day_usd: 1\nlimits:\n  day_usd: 99\n", "line 3, limits: appears twice"),
        ("schedule:\n  cron: every day\n", "line 2, schedule.cron"),
        ("schedule:\n  timezone: Mars/Base\n", "line 2, schedule.timezone"),
        ("schedule:\n  quiet_hours: 22:00\n", "line 2, schedule.quiet_hours"),
        ("run:\n\ttimeout: 5m\n", "line 2: not valid YAML"),
        ("- a list\n", "line 1"),
    ],
)
def test_invalid_config_error_names_the_line_and_the_key(text, expected_message):
    with pytest.raises(KitError) as raised:
        config.parse_config(text.encode())
    assert f"agent-kit.yaml, {expected_message}" in str(raised.value)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("25m", 1500), ("1h30m", 5400), ("30 Minutes", 1800)])
def test_duration_is_parsed_to_seconds(text, seconds):
    assert config_values.parse_duration(text) == seconds


@pytest.mark.slow
def test_invalid_config_blocks_runs_but_not_memory_commands(machine):
    machine.run_cli("init")
    machine.write_file("agent-kit.yaml", "limits:\n  day_usd: lots\n")
    assert "line 2, limits.day_usd" in machine.run_cli("run", check=False).stderr
    machine.run_cli("remember", "Still here")
    briefing = machine.run_cli("restore").stdout
    assert "Still here" in briefing
    assert "limits.day_usd" in briefing
    assert "limits.day_usd" in machine.run_cli("status").stdout
