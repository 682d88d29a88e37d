"""Which sessions get a drafting call."""

import pytest

from agent_kit.hosts.turns import Turn
from agent_kit.learning.drafting.turn_selection import needs_model_call

REPLY = Turn("2", "agent", "Done.")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("What does parse.py do?", False),
        ("where is the config", False),
        ("Can you explain the retry logic?", False),
        ("このエラーの意味は何ですか", False),
        ("Use pnpm.", True),
        ("Could you use pnpm?", True),
        ("Why did you push to main?", True),
        ("What is this? Use tabs.", True),
        ("What I need is tabs", True),
        ("pnpmを使ってくれる？", True),
        ("今後はpnpmで", True),
    ],
)
def test_one_line_question_needs_no_call_but_instruction_does(message, expected):
    turns = [Turn("1", "human", message), REPLY, Turn("3", "human", "ok, thanks!")]
    assert needs_model_call(turns, scheduled=False) is expected


def test_question_that_led_to_changed_file_needs_call():
    turns = [Turn("1", "human", "Why is it red?"), Turn("3", "tool", "ok", files=("a.py",)), REPLY]
    assert needs_model_call(turns, scheduled=False)


@pytest.mark.parametrize(
    ("prompt", "scheduled", "expected"),
    [
        ("Summarise the diff.", False, False),
        ("Summarise the diff.\nAlways answer in JSON.", False, False),
        ("From now on, use pnpm.", False, True),
        ("Wake up.", True, True),
    ],
)
def test_scripted_session_needs_no_call(prompt, scheduled, expected):
    assert needs_model_call([Turn("1", "scheduler", prompt), REPLY], scheduled=scheduled) is expected
