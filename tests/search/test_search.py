"""Querying: which entries are returned, in what order, and with which excerpt."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from agent_kit.project.paths import APPROVED_CACHE_FILE
from agent_kit.search import ranking, search_memory, update_index
from agent_kit.util import clock


@pytest.fixture
def project_with_every_kind(project):
    project.write_experiences("walrus one", author="agent", session="s1", timestamp="2026-01-02T03:04:05Z")
    project.write_json("diary.json", [{"id": "d", "title": "Walrus", "content": "two", "author": "drafter"}])
    project.write_json("knowledge.json", {"walrus": [{"id": "k", "text": "three", "author": "person"}]})
    project.write_json("goals.json", {"short_term": [{"id": "g", "goal": "four", "notes": ["ask the walrus"]}]})
    project.write_session("c", ("human", "walrus five"), ("human", "six"))
    project.write_session("scheduled", ("scheduler", "walrus"))
    rule = {"id": "r", "kind": "rule", "author": "agent", "text": "Feed the walrus."}
    project.write_json(APPROVED_CACHE_FILE, [rule])
    return project


def test_every_kind_is_returned_with_its_author(project_with_every_kind):
    hits = search_memory(project_with_every_kind, "walrus")
    assert sorted((hit.id, hit.kind, hit.author, hit.session, hit.agent_only) for hit in hits) == [
        ("c", "conversation", "human", "c", False),
        ("d", "diary", "drafter", "", True),
        ("e0", "experience", "agent", "s1", True),
        ("g", "goal", "", "", False),
        ("k", "knowledge", "person", "", False),
        ("r", "rule", "agent", "", False),
    ]


def test_match_is_highlighted_in_text_title_or_metadata(project_with_every_kind):
    hits = search_memory(project_with_every_kind, "walrus")
    assert {hit.excerpt[slice(*hit.spans[0])].lower() for hit in hits} == {"walrus"}


def test_filter_by_kind(project_with_every_kind):
    assert sorted(project_with_every_kind.search_ids("walrus", kinds=["goal", "rule"])) == ["g", "r"]


def test_filter_by_time_excludes_undated_entries(project_with_every_kind):
    february = datetime(2026, 2, 1, tzinfo=UTC).timestamp()
    assert project_with_every_kind.search_ids("walrus", until=february) == ["e0"]
    assert project_with_every_kind.search_ids("walrus", since=february) == ["c"]


@pytest.mark.parametrize(
    ("query", "text", "expected_highlight"),
    [
        ("同期", "在庫の同期は差分で行う", "同期"),
        ("猫", "子猫が来た", "猫"),
        ("ねこ", "うちのねこです", "ねこ"),
        ("CSV", "元CSVの値", "CSV"),
        ("csv", "元ＣＳＶの値", "ＣＳＶ"),
        ("データ", "古いﾃﾞｰﾀを消す", "ﾃﾞｰﾀ"),
        ("cafe", "at the Café now", "Café"),
        ("go", "rewritten in Go", "Go"),
        ("the", "only the rest", "the"),
        ("C++", "ported to C++ twice", "C++"),
        ("deploying", "two deployments failed", "deployments"),
        ("break", "the cache broke", "broke"),
        ("get_user_name", "see getUserName()", "getUserName"),
        ("timeout", "raise MAX_TIMEOUT", "TIMEOUT"),
        ("TS2345", "error TS2345: no", "TS2345"),
        ("rounding.py", "billing/rounding.ts", "rounding"),
        ("поиск", "Быстрый Поиск", "Поиск"),
        ("검색", "빠른검색을", "검색"),
        ("책을", "그 책이 좋다", "책"),
        ("数据库", "迁移数据库之前先备份", "数据库"),
        ("ฐานข้อมูล", "สำรองฐานข้อมูลก่อนย้าย", "ฐานข้อมูล"),
        ("база", "копия базы готова", "базы"),
        ("ежик", "один Ёжик", "Ёжик"),
        ("كتاب", "قرأت الكِتَاب أمس", "الكِتَاب"),
        ("ادارة", "نظام إدارة جديد", "إدارة"),
        ("किताब", "यह किताब नई है", "किताब"),
        ("lodz", "biuro w Łódź", "Łódź"),
        ("strasse", "die Straße", "Straße"),
        ("Café", "a cafe\u0301 nearby", "cafe\u0301"),
    ],
)
def test_spelling_variant_is_matched_and_highlighted(project, query, text, expected_highlight):
    project.write_experiences("something else in C", text)
    [hit] = search_memory(project, query)
    assert hit.text == text
    assert [hit.excerpt[start:end] for start, end in hit.spans] == [expected_highlight]


@pytest.mark.parametrize(
    "query",
    ["", '"', "a NEAR(b) OR * -c ^d terms:e", "\0", "\ud800", "_", "9999-12-31 0000-00-00 ²月", "あ語x " * 250_000],
    ids=len,
)
def test_any_text_is_a_valid_query_and_a_valid_entry(project, query):
    unusual_entry = dict.fromkeys(("id", "author", "timestamp", "type", "description", "other"), query[:12_000])
    project.write_json("experiences.jsonl", [{"id": "e0", "description": "walrus"}, unusual_entry])
    assert "e0" in project.search_ids(query + " walrus")
    assert "e0" not in project.search_ids(query)
    assert "e0" not in project.find_relevant_ids(query)


@pytest.fixture
def project_with_equal_texts(project):
    entries = [
        {"id": "neighbor", "description": "we chose tabs", "session": "s"},
        {"id": "topic", "description": "formatter", "session": "s"},
        {"id": "mika", "description": "we chose tabs", "author": "Mika"},
        {"id": "june", "description": "we chose tabs", "timestamp": "2025-06-03T10:00:00"},
        {"id": "newest", "description": "we chose tabs", "timestamp": "2026-01-01T10:00:00"},
    ]
    project.write_json("experiences.jsonl", entries)
    return project


def test_author_in_query_ranks_their_entry_first(project_with_equal_texts):
    assert project_with_equal_texts.search_ids("what did Mika choose?")[0] == "mika"


def test_neighboring_entry_raises_rank_but_does_not_match_alone(project_with_equal_texts):
    assert set(project_with_equal_texts.search_ids("formatter tabs")[:2]) == {"neighbor", "topic"}
    assert project_with_equal_texts.search_ids("formatter") == ["topic"]


@pytest.mark.parametrize("date_text", ["on 3 June 2025", "in June", "2025-06-03", "6月3日", "yesterday"])
def test_date_in_query_ranks_entry_from_that_date_first(project_with_equal_texts, monkeypatch, date_text):
    monkeypatch.setattr(clock, "now", datetime(2025, 6, 4, 12).astimezone)
    assert project_with_equal_texts.search_ids(f"tabs {date_text}")[0] == "june"


def test_old_entry_is_matched_by_a_combination_of_frequent_terms(project, monkeypatch):
    monkeypatch.setattr(ranking, "MAX_POSTINGS", 50)
    project.write_experiences("cache deploy", *["cache", "deploy"] * 200)
    assert project.search_ids("deploy cache")[0] == "e0"
    assert len(project.search_ids("cache", limit=1000)) == 201


def test_synonym_raises_rank_but_does_not_match_alone(project):
    project.write_experiences("cache directory", "cache size", "directory size")
    assert project.search_ids("cache folder") == ["e0", "e1"]


def test_match_at_end_of_long_entry_returns_bounded_text(project):
    project.write_experiences("filler " * 20_000 + "walrus")
    [hit] = search_memory(project, "walrus")
    assert len(hit.text) <= 10_000
    assert len(hit.excerpt) <= 800
    assert hit.excerpt.endswith("walrus")


def test_replaced_and_tombstoned_entries_are_excluded(project):
    project.write_experiences("walrus", "walrus", "walrus")
    project.write_session("c", ("human", "walrus"))
    update_index(project)
    project.write_json("replaced.jsonl", [{"old": "e0", "new": "e1"}])
    tombstones = [{"id": "experiences.jsonl#e2"}, {"id": "session#c"}, {"id": "diary.json#e1"}]
    project.write_json("forgotten.jsonl", tombstones)
    assert project.search_ids("walrus") == ["e1"]


def test_query_on_current_index_imports_no_slow_modules(project):
    project.write_experiences("walrus tusks")
    update_index(project)
    program = f"""
import pathlib, sys
from agent_kit import search
from agent_kit.project import Project
from agent_kit.project.installation import Installation
project = Project(pathlib.Path({os.fspath(project.state_directory)!r}), Installation(machine_id="test"))
assert search.search_memory(project, "walrus")
assert search.find_relevant_entries(project, "walrus tusks", set())
print(*sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    slow_modules = {"typing", "msgspec", "dataclasses", "hashlib", "subprocess", "agent_kit.util.redact"}
    assert not slow_modules.intersection(result.stdout.split())
