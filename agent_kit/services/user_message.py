"""The line that the start hook shows to the user, and not to the model, when something waits or is broken."""

import json
from contextlib import suppress

from agent_kit.project import Project
from agent_kit.util.light_typing import NamedTuple
from agent_kit.util.text import format_count
lazy from agent_kit.hosts import review_skill
lazy from agent_kit.hosts.protocol import Host

_JAPANESE_NOUNS = {"unreviewed job": "未レビューのジョブ", "question": "質問", "candidate": "候補", "alert": "警告"}
_START_FAILURE_MESSAGES = {
    "en": "agent-kit: memory was not loaded, because the start hook failed. Run `agent-kit status`.",
    "ja": "agent-kit: 開始フックが失敗したため、記憶を読み込めませんでした。`agent-kit status` を実行してください。",
}


class WaitingCounts(NamedTuple):
    """The size of each part of the inbox, as far as a hook can determine it."""

    job_count: int
    question_count: int
    candidate_count: int
    alert_count: int


def count_unreviewed_jobs(project: Project) -> int:
    """Count the jobs with pending runs on each machine, from the run summaries in memory."""
    job_count = 0
    for path in project.run_summaries_directory.glob("*.json"):
        with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):  # its machine rewrites the file
            if path.is_file() and b'"pending"' in (data := path.read_bytes()):
                job_count += len({run["job"] for run in json.loads(data) if run["review"] == "pending"})
    return job_count


def format_user_message(project: Project, host: Host, language: str, counts: WaitingCounts) -> str:
    """Return the line for `counts` in `language`, or an empty string if all are zero. It has no stored text."""
    counts_by_noun = {noun: count for noun, count in zip(_JAPANESE_NOUNS, counts, strict=True) if count}
    if not counts_by_noun:
        return ""
    skill_prompt = review_skill.find_prompt(host, project.checkout)
    if language == "ja":
        summary = "、".join(f"{_JAPANESE_NOUNS[noun]} {count} 件" for noun, count in counts_by_noun.items())
        action = f"{skill_prompt} と入力" if skill_prompt else "`agent-kit review` を実行"
        return f"agent-kit: {summary}。確認するには {action}してください。"
    summary = ", ".join(format_count(count, noun) for noun, count in counts_by_noun.items())
    action = f"Type {skill_prompt} to review." if skill_prompt else "Run `agent-kit review`."
    return f"agent-kit: {summary}. {action}"


def get_start_failure_message(language: str) -> str:
    return _START_FAILURE_MESSAGES[language]
