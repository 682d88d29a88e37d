"""Duplicates and contradictions that are detected without a model."""

import pytest

from agent_kit.learning.candidates.duplicates import compute_duplicate_key


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Always use tabs.", "Use tabs!\nWhen: editing Go", "duplicate"),
        ("Never use tabs.", "Don't use tabs", "duplicate"),
        ("Always use tabs, never use spaces.", "Never use tabs, always use spaces.", "conflict"),
        ("Always use tabs and never use spaces.", "Use spaces; do not use tabs.", "conflict"),
        ("Use tabs. Never use spaces.", "Never use tabs. Use spaces.", "conflict"),
        ("Always use tabs.", "Never use tabs. They misalign.", "conflict"),
        ("Always use tabs.", "Style matters. Never use tabs, because they misalign.", "conflict"),
        ("Always use tabs.", "- Sort imports\n- Never use tabs", "conflict"),
        ("Always use tabs.", "Sort imports.\nWhen: editing\nNever use tabs.", "conflict"),
        ("タブを使う。", "タブは使わない。", "conflict"),
        ("今後は必ずタブを使ってください。", "タブを絶対に使わないでください。", "conflict"),
        ("タブを使い、スペースは使わないこと。", "スペースを使い、タブは使わないこと。", "conflict"),
        ("main に直接 push する。", "mainに直接pushしてはいけない。", "conflict"),
        ("コメントは日本語で書きます。", "コメントを日本語で書くな。", "conflict"),
        ("ログを消すようにする。", "ログを消さないようにしてください。理由は監査です。", "conflict"),
        ("モックを使用する。", "モックを使用禁止。", "conflict"),
        ("テストを書く。", "テストを書かなければならない。", "unrelated"),
        ("タブを使わない。", "タブを使ってはいけません。", "unrelated"),
        ("コメントをつける。", "コメントをはずさない。", "unrelated"),
        ("テストでは、モックを使う。", "本番では、モックを使わない。", "unrelated"),
        ("In tests, use mocks.", "In production, never use mocks.", "unrelated"),
        ("Commit if tested.", "Do not commit if not tested.", "unrelated"),
    ],
)
def test_relation_between_two_texts(first, second, expected):
    first_key = compute_duplicate_key(first)
    second_key = compute_duplicate_key(second)
    assert (first_key == second_key) == (expected == "duplicate")
    assert first_key.contradicts(second_key) == (expected == "conflict")
    assert second_key.contradicts(first_key) == (expected == "conflict")
