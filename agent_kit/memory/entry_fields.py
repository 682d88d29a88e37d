"""The spellings of field names that occur in memories which people or other tools wrote."""

import unicodedata
from functools import lru_cache
from typing import Any

_COMPOUND_KEYS = ("short_term", "long_term", "created_at", "completed_at", "time_period")
_COMPOUND_KEY_BY_LETTERS = {key.replace("_", ""): key for key in _COMPOUND_KEYS}
_SYNONYMS = {
    "content": ("body", "entry", "message", "event", "lesson", "desc", "内容", "本文", "説明", "事実", "出来事"),
    "goal": ("task", "objective", "todo", "目標", "タスク"),
    "title": ("headline", "subject", "タイトル", "題名", "件名"),
    "name": ("名前", "名称"),
    "type": ("kind", "category", "種類", "種別"),
    "created_at": ("created", "createdon", "added", "addedat", "ts", "day", "when", "日付", "日時", "作成日"),
    "status": ("state", "状態", "ステータス"),
    "done": ("completed", "complete", "isdone", "iscompleted", "finished", "完了"),
    "priority": ("優先度",),
}
_FIELD_BY_SYNONYM = {synonym: field for field, synonyms in _SYNONYMS.items() for synonym in synonyms}
# The keys that agent-kit writes most often. An entry with no others needs no conversion.
_STANDARD_KEYS = {"id", "timestamp", "type", "description", "metadata", "text", "source", "author", "session"}
_STANDARD_KEYS |= {"date", "title", "time_period", "content"}  # of the diary


@lru_cache(maxsize=1024)
def normalize_key(key: str) -> str:
    """Convert `key` to snake case, so that `Long-Term`, `longTerm` and `long_term` are equal."""
    key = unicodedata.normalize("NFKC", key).strip().lower().replace("-", "_").replace(" ", "_")
    return _COMPOUND_KEY_BY_LETTERS.get(key, key)


def normalize_fields(value: Any) -> dict[str, Any]:
    """Return the fields of the stored entry `value` by normalized key, and also under the name that a key means."""
    if not isinstance(value, dict):
        return {}
    if _STANDARD_KEYS.issuperset(value):
        return value
    fields = {normalize_key(key): item for key, item in value.items()}
    for key, item in list(fields.items()):
        if field := _FIELD_BY_SYNONYM.get(key.replace("_", "")):
            fields.setdefault(field, item)
    return fields
