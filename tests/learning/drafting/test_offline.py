"""The drafter that needs no model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_kit.hosts.turns import Turn
from agent_kit.learning.drafting.offline import draft_offline

RULE = "From now on read codes as text."


def list_drafts(*messages, speaker="human"):
    return draft_offline([Turn(str(index), speaker, text) for index, text in enumerate(messages)]).candidates


@pytest.mark.parametrize(
    ("message", "expected_text"),
    [
        (f"Fix a.csv. {RULE} Thanks!", RULE),
        ("a.csvを直して。今後はコードを文字列で読んで。よろしく", "今後はコードを文字列で読んで。"),
        ("Never run `npm install` here", "Never run `npm install` here"),
        ("whenever you touch the schema regenerate it", "whenever you touch the schema regenerate it"),
        ("Can you use pnpm from now on?", "Can you use pnpm from now on?"),
        (f"```\nNever edit this file\n```\r\n{RULE}\r\n", RULE),
        ("From now on:\n- use tabs\n- sort imports\nGo on.", "From now on:\n- use tabs\n- sort imports"),
    ],
)
def test_standing_instruction_is_copied_as_rule(message, expected_text):
    (draft,) = list_drafts(message)
    assert (draft.kind, draft.text, draft.quotes, draft.lasting) == ("rule", expected_text, [expected_text], True)


@pytest.mark.parametrize(
    "message",
    [
        "Use tabs in this file",
        "never mind, I always forget",
        "Never tested on Windows.",
        "Always fails on the second run",
        "Should we always pin versions from now on?",
        "Never run the slow tests until Friday",
        "Never sleep. Just kidding",
        f"> {RULE}",
        f'Translate "{RULE}"',
        f"The reviewer wrote:\n{RULE}",
        f"Here are the review comments:\n\n1. {RULE}",
        f"error: codes are numbers. {RULE}",
        "Fix these\n" + "Some finding.\n" * 50 + RULE + "\nSome finding." * 50,
        "「今後はクラスを50行以内に収めること。」を英訳して",
        "2回目のログインで必ず500になる",
        "今後の予定を教えて",
    ],
)
def test_task_description_and_pasted_text_yield_no_draft(message):
    assert list_drafts(message) == []


@pytest.mark.parametrize("speaker", ["agent", "tool", "scheduler"])
def test_only_user_turns_are_drafted(speaker):
    assert list_drafts(RULE, speaker=speaker) == []


def test_numbered_list_after_standing_instruction_is_skill():
    message = "Every time you release, follow these steps:\n1. Tag it.\n2. Publish it."
    (draft,) = list_drafts(message)
    assert (draft.kind, draft.text, draft.applies_when) == ("skill", message, "Every time you release")


def test_withdrawal_drops_only_previous_message():
    assert [draft.text for draft in list_drafts(RULE, "Always squash commits", "No, scrap that")] == [RULE]


def test_restatement_replaces_previous_instruction():
    restatement = "I meant the database: do not mock it."
    assert [draft.text for draft in list_drafts("From now on no mocks", restatement)] == [restatement]
    assert list_drafts("Open the file", restatement) == []


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(["\n", "\r\n", ". ", '"', "```", "İ", "  1. ", ":", RULE]) | st.text(max_size=4)))
def test_quotes_occur_in_message(pieces):
    message = "".join(pieces)
    for draft in list_drafts(message):
        assert " ".join(draft.quotes[0].split()) in " ".join(message.split())
