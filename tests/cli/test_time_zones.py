"""Every view shows a timestamp that another machine wrote on the same day: the viewer's local day."""

import json
import re

import pytest
from learning_helpers import USER_MESSAGE, Transcript, initialize_project, make_agent_turn, make_user_turn, run_learn
from web_helpers import WebClient, run_web_server

TIMESTAMP = "2026-03-11T01:30:00+09:00"
# POSIX TZ values, which need no time zone database.
TOKYO = "JST-9"
LOS_ANGELES = "PST8PDT,M3.2.0,M11.1.0"


def add_experience(machine, entry_id, timestamp):
    entry = {"id": entry_id, "timestamp": timestamp, "type": "note", "description": "Shipped the ranker"}
    with (machine.project.memory_directory / "experiences.jsonl").open("a") as file:
        print(json.dumps(entry), file=file)


def find_dates(text):
    return set(re.findall(r"2026-03-\d\d", text))


def recall_ids(machine, *arguments):
    return [hit["id"] for hit in machine.run_json("recall", *arguments)]


@pytest.mark.slow
def test_views_agree_on_local_day_after_time_zone_changes(machine):
    initialize_project(machine)
    add_experience(machine, "e-ranker", TIMESTAMP)
    transcript = Transcript(machine, make_user_turn(USER_MESSAGE), make_agent_turn("OK."), time=TIMESTAMP)
    run_learn(machine, transcript, drafter="offline")
    for zone, day_number in ((TOKYO, 11), (LOS_ANGELES, 10)):
        machine.env["TZ"] = zone
        day = f"2026-03-{day_number}"
        for command in (["restore"], ["recall", "ranker"], ["show", "e-ranker"], ["review"]):
            assert find_dates(machine.run_cli(*command).stdout) == {day}, command
        assert recall_ids(machine, "ranker", "--since", day, "--until", day) == ["e-ranker"]
        with run_web_server(machine) as url:
            client = WebClient(url)
            for page in (client.get("notes", day=day), client.get("search", q="ranker")):
                assert "Shipped the" in page.text
                assert set(re.findall(r"(\d+) Mar(?:ch)? 2026", page.text)) == {str(day_number)}


@pytest.mark.slow
def test_date_in_query_matches_local_day(machine):
    initialize_project(machine)
    add_experience(machine, "e-ranker", "2026-04-01T01:30:00+09:00")
    for zone, expected_month, other_month in ((TOKYO, "April", "March"), (LOS_ANGELES, "March", "April")):
        machine.env["TZ"] = zone
        assert recall_ids(machine, expected_month) == ["e-ranker"]
        assert recall_ids(machine, other_month) == []


@pytest.mark.parametrize(
    ("day", "last_timestamp", "next_timestamp"),
    [
        ("2026-03-08", "2026-03-08T23:30:00-07:00", "2026-03-09T00:30:00-07:00"),
        ("2026-11-01", "2026-11-01T23:30:00-08:00", "2026-11-02T00:30:00-08:00"),
    ],
)
def test_until_ends_at_local_midnight_when_daylight_saving_changes(machine, day, last_timestamp, next_timestamp):
    machine.env["TZ"] = LOS_ANGELES
    initialize_project(machine)
    add_experience(machine, "e-inside", last_timestamp)
    add_experience(machine, "e-outside", next_timestamp)
    assert recall_ids(machine, "ranker", "--until", day) == ["e-inside"]
