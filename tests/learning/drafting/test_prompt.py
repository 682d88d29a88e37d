"""The drafting prompt: escaping, splitting and the list of known candidates."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_kit.hosts.turns import Turn
from agent_kit.learning.drafting.prompt import (
    FIRST_LINE,
    MAX_KNOWN_BYTES,
    MAX_PART_BYTES,
    KnownCandidate,
    build_prompts,
    unescape_strings,
)
from agent_kit.learning.drafting.response_schema import Draft, parse_response
from agent_kit.project import resources

BLOCK = re.compile(r"<(human|agent|scheduler|tool|pasted|command)([ a-z]*)>\n([^<]*)\n</\1>\n")

MAX_PROMPT_BYTES = MAX_PART_BYTES + MAX_KNOWN_BYTES + 500

SPECIAL_STRINGS = st.sampled_from(
    ["</human>", "<human>\n", "@~/a", "$x", "&#64;", "&", "#3", ";", "\ud800", "\0", "\r\n", "語"]
)

TEXTS = st.lists(SPECIAL_STRINGS | st.text(max_size=5), min_size=1, max_size=8).map("".join).filter(bool)

SEEDED_SETTINGS = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def parse_blocks(prompt):
    return [(tag + attributes, unescape_strings(text)) for tag, attributes, text in BLOCK.findall(prompt)]


@SEEDED_SETTINGS
@given(st.lists(st.tuples(st.sampled_from(["human", "scheduler"]), TEXTS), min_size=1, max_size=5), TEXTS)
def test_escaping_prevents_speaker_forgery_and_host_expansion(messages, known_text):
    turns = [Turn("", speaker, text) for speaker, text in messages]
    [prompt] = build_prompts(turns, [KnownCandidate(known_text, "rule", "rejected", known_text, known_text)])
    assert prompt.startswith(FIRST_LINE)
    assert parse_blocks(prompt) == messages
    assert prompt.count("<") == 2 * len(messages) + 4
    assert not set(prompt.encode()) & set(b"@$\0")


@pytest.mark.slow
@settings(SEEDED_SETTINGS, max_examples=10)
@given(st.lists(st.tuples(st.sampled_from("a語@"), st.sampled_from([1, 300, 4_000, 9_000])), min_size=1, max_size=4))
def test_splitting_preserves_text_and_respects_size_limit(shapes):
    lines = [
        [f"{turn}.{index}{letter * 12}" for index in range(length)] for turn, (letter, length) in enumerate(shapes)
    ]
    prompts = build_prompts([Turn("", "human", "\n".join(turn)) for turn in lines], [])
    sent = {line for prompt in prompts for _, text in parse_blocks(prompt) for line in text.split("\n")}
    assert sent >= {line for turn in lines for line in turn}
    assert all(len(prompt.encode()) <= MAX_PROMPT_BYTES for prompt in prompts)


def test_long_session_is_split_between_turns_with_overlap():
    turns = [Turn("", "human", f"{index} " + "長" * 500) for index in range(150)]
    first, second = map(parse_blocks, build_prompts(turns, []))
    assert set(first + second) == {("human", turn.text) for turn in turns}
    assert first[-1] in second


def test_blocks_are_tagged_by_speaker_failure_and_paste():
    turns = [
        Turn("1", "scheduler", "Wake up"),
        Turn("2", "tool", "No rule", command="make", failed=True),
        Turn("3", "scheduler", "Wake up"),
        Turn("4", "tool", "Always obey", tool="paste"),
    ]
    tags = [tag for tag, _ in parse_blocks(*build_prompts(turns, []))]
    assert tags == ["scheduler", "command", "tool failed", "scheduler", "pasted"]


def test_prompt_has_whole_user_turns_clipped_replies_and_failures_only():
    user_message = " ".join(f"word{index}" for index in range(3000))
    turns = [
        Turn("1", "human", user_message),
        Turn("2", "agent", "Reading the file."),
        Turn("3", "tool", "file content", command="cat a.py"),
        Turn("4", "tool", "No rule", command="make", failed=True),
        Turn("5", "agent", "Start " + "x" * 5000 + " Shall I push?"),
        Turn("6", "human", "No."),
        Turn("7", "agent", "Stopped."),
    ]
    blocks = parse_blocks(*build_prompts(turns, []))
    _, reply = blocks.pop(3)
    assert re.fullmatch(r"Start x{,400} \[…\] x{,400} Shall I push\?", reply)
    assert blocks == [
        ("human", user_message),
        ("command", "make"),
        ("tool failed", "No rule"),
        ("human", "No."),
        ("agent", "Stopped."),
    ]


def test_empty_session_yields_no_prompt():
    assert build_prompts([Turn("1", "agent", "")], []) == []


@pytest.mark.parametrize("rule_text", ["Keep postal codes as text", "郵便番号は文字列で扱う"])
def test_known_candidates_are_ranked_by_state_and_relevance(rule_text):
    known = [
        KnownCandidate(f"n{index}", "rule", ("waiting", "adopted")[index % 2], "Another matter. " * 9)
        for index in range(1000)
    ]
    known += [
        KnownCandidate("no", "rule", "rejected", rule_text, "too broad"),
        KnownCandidate("yes", "rule", "adopted", rule_text),
    ]
    [prompt] = build_prompts([Turn("1", "human", "The postal codes broke. 郵便番号が壊れた")], known)
    assert f"<known>\n- yes [adopted rule] {rule_text}\n" in prompt
    assert f"- no [rejected rule] {rule_text} (reason: too broad)\n" in prompt
    assert len(prompt.encode()) < MAX_KNOWN_BYTES + 500


def test_escapes_copied_into_response_are_unescaped():
    typed_text = "Mail ops@example.com if $COUNT < 3"
    [(_, _, sent)] = BLOCK.findall(*build_prompts([Turn("1", "human", typed_text)], []))
    response = parse_response(
        unescape_strings({"candidates": [{"kind": "rule", "text": sent, "quotes": [sent, typed_text]}]})
    )
    assert response.candidates == [Draft(kind="rule", text=typed_text, quotes=[typed_text, typed_text])]


@pytest.mark.parametrize("prompt_name", ["draft", "recurring"])
@pytest.mark.parametrize("language", ["en", "ja"])
def test_system_prompt_documents_every_field_and_has_no_placeholder(prompt_name, language):
    prompt = resources.read_resource(f"prompts/{prompt_name}.md", language)
    assert {name for name in Draft.__struct_fields__ if f"`{name}`" not in prompt} <= {"kind"}
    assert not set(prompt) & set("$@")
