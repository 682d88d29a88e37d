"""Properties of merging one file, for JSON of any shape."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_kit.memory import layout
from agent_kit.sync.file_merge import merge_file
from agent_kit.sync.merge_context import FileVersions, MergeContext

KEYS = st.sampled_from(["id", "goal", "date", "content", "entries", "completed", "a (conflict)", "記憶"])
SCALARS = st.uuids().map(lambda uuid: f"w{uuid.hex}w") | st.sampled_from([None, 1, "", "2025-01-02"])
VALUES = st.recursive(
    SCALARS, lambda child: st.lists(child, max_size=3) | st.dictionaries(KEYS, child, max_size=3), max_leaves=8
)


def merge_versions(file_name, base, ours, theirs):
    return merge_file(MergeContext(set()), FileVersions(file_name, base, ours, theirs))


def create_committed_file(file_name, values):
    if file_name.endswith(".jsonl"):
        text = "\n".join(map(json.dumps, values))
    else:
        text = json.dumps({"entries": [], **dict(enumerate(values))})
    return merge_versions(file_name, None, None, text.encode())


def find_tokens(text):
    return set(re.findall(r"w\w{32}w", text))


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(layout.ENTRY_KINDS)), st.lists(VALUES, max_size=3), st.lists(VALUES, max_size=3))
@pytest.mark.slow
def test_merge_loses_no_value_and_reaches_a_fixed_point(file_name, our_values, their_values):
    ours = create_committed_file(file_name, our_values)
    theirs = create_committed_file(file_name, their_values)
    our_result = merge_versions(file_name, None, ours, theirs)
    their_result = merge_versions(file_name, theirs, theirs, our_result)
    assert find_tokens(repr([our_values, their_values])) == find_tokens(their_result.decode())
    assert merge_versions(file_name, our_result, our_result, their_result) == their_result
