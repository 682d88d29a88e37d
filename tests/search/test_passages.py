"""Sessions are searched and returned as passages."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent_kit.search import indexer, search_memory
from agent_kit.search.passages import MAX_PASSAGE_LENGTH, extend_passage, split_passages

FILLER = "Some other words are here. " * 60


@seed(3)
@settings(max_examples=50, deadline=None, database=None)
@given(st.lists(st.sampled_from(["word " * 30, "\n\n", "\n# Title", "。", "x" * 500]), max_size=20).map("".join))
def test_passages_cover_the_text_and_stay_contiguous_when_extended(text):
    passages = list(split_passages(text))
    assert "".join(passages) == text
    for previous_text, passage, next_text in zip(["", *passages], passages, [*passages[1:], ""], strict=False):
        extended = extend_passage(previous_text, passage, next_text)
        assert passage in extended
        assert extended in text
        assert len(extended) <= MAX_PASSAGE_LENGTH


def test_hit_is_the_matching_passage_with_its_turn(project):
    reply = f"{FILLER}The walrus failed because its lock had expired. {FILLER}"
    project.write_session("c", ("human", "Why?"), ("agent", "Checking."), ("tool", "exit 1"), ("agent", reply))
    [hit] = search_memory(project, "walrus")
    assert (hit.id, hit.turn, hit.author) == ("c", 3, "agent")
    assert "The walrus failed because its lock had expired." in hit.excerpt
    assert 700 < len(hit.excerpt) <= 800


def test_session_gives_several_hits_without_crowding_out_others(project):
    project.write_session("long", *[("agent", f"walrus tusks {index}") for index in range(300)])
    project.write_session("short", ("human", "a walrus"))
    assert project.search_ids("walrus tusks", limit=5) == ["long", "long", "long", "short"]


def test_final_reply_outranks_progress_message(project):
    project.write_session("a", ("human", "Go."), ("agent", "Done."), ("agent", "The walrus."))
    project.write_session("b", ("human", "Go."), ("agent", "The walrus."), ("agent", "Done."))
    assert project.search_ids("walrus") == ["a", "b"]


@pytest.mark.parametrize("query", ["rounding.py", "src/billing/rounding.py"])
def test_file_name_finds_the_turn_that_changed_it(project, query):
    records = [
        {"speaker": "human", "text": "Totals are off by a cent."},
        {"speaker": "agent", "text": "Switching to decimals."},
        {"speaker": "tool", "text": "", "files": ["/home/user/shop/src/billing/rounding.py"]},
    ]
    project.write_json("sessions/c.jsonl", records)
    [hit] = search_memory(project, query)
    assert (hit.id, hit.turn, hit.title) == ("c", 2, "changed src/billing/rounding.py")


def test_turn_number_counts_the_unindexed_start_of_a_long_session(project, monkeypatch):
    monkeypatch.setattr(indexer, "_MAX_TAIL_BYTES", 200)
    project.write_session("c", *[("human", "badger"), ("tool", "exit 1")] * 20, ("agent", "walrus"))
    assert [hit.turn for hit in search_memory(project, "walrus")] == [21]
