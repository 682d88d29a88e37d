"""Verify a drafter's quotes. A quote must occur in the transcript, and code, not the model, determines its speaker."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, override

from msgspec.structs import replace

from agent_kit.hosts import instruction_files
from agent_kit.hosts.turns import Speaker, Turn
from agent_kit.learning.candidates.evidence_ids import collapse_whitespace, compute_evidence_id
from agent_kit.learning.candidates.models import Candidate, ContextTurn, Evidence
from agent_kit.learning.drafting.quote_matching import QuoteMatcher, TokenizedText
from agent_kit.learning.drafting.response_schema import Draft
from agent_kit.memory import layout, reader
from agent_kit.project import Project
from agent_kit.util import clock, files
from agent_kit.util.text import truncate_line

_MIN_QUOTE_BYTES = 8  # shorter quotes such as "ok" and "thanks" occur in any session
_MIN_SPECIFIC_QUOTE_BYTES = 24
_CLAUSE_START = re.compile(r"(?i)(?:^|[.,:;!?。、！？*-]|\b(?:please|and|then|also|(?:can|could) you))\s*$")
_NEGATION_BEFORE = re.compile(r"(?i)(?:\b(?:not|never|no|no need to|without)|n['’]?t)\s*$")
_NEGATION_AFTER = re.compile(r"しない|ない|なくて|せず|は不要|はいらない")
_PRECEDING_LENGTH = 20
_SPEAKER_RANKS = {"human": 0, "tool": 1, "scheduler": 2, "agent": 3}  # a lower rank is stronger evidence
_CONTEXT_LENGTH = 600
_CONTEXT_TURNS_BEFORE = 2
_CONTEXT_TURNS_AFTER = 1
# Tools whose output is model-written: a subagent's report, a plan, a task list, or the file just written.
_MODEL_OUTPUT_TOOL = re.compile(
    r"Task\w*|Agent\w*|SendMessage|Workflow|Todo\w+|\w+PlanMode|AskUserQuestion|Skill|SlashCommand"
    r"|(?:Multi|Notebook)?Edit|Write|(?:.+[._])?(?:\w+_agents?|send_input|update_plan|request_user_input|apply_patch)"
)
_MEMORY_AND_INSTRUCTION_PATHS = (
    *layout.MEMORY_FILES,
    *instruction_files.MARKDOWN_FILE_NAMES,
    layout.CANDIDATES_PREFIX,
    "SKILL.md",
)
# Matches a tool call that read memory or instructions, by a file's name or by the syntax of its content.
_MEMORY_MARKER = re.compile(
    "|".join(map(re.escape, _MEMORY_AND_INSTRUCTION_PATHS))
    + r'|agent[-_]kit[ :_]|## Hand-off |- Last answer: |"speaker": ?"|"author": "|<!-- r-'
)


class _Occurrence(NamedTuple):
    session_id: str
    turn_index: int
    speaker: Speaker  # differs from the turn's speaker if a tool only echoed the agent
    passage: str  # the transcript's words, with whitespace collapsed; the model's quote may differ slightly


class QuoteVerifier:
    """Finds quotes in the turns that a drafter was given."""

    def __init__(self, project: Project, turns_by_session: Mapping[str, Sequence[Turn]]) -> None:
        self._project = project
        self._turns_by_session = turns_by_session

    @cached_property
    def _texts_by_session(self) -> dict[str, list[str]]:
        """The text of each turn, with whitespace collapsed."""
        return {
            session_id: [collapse_whitespace(turn.text) for turn in turns]
            for session_id, turns in self._turns_by_session.items()
        }

    @cached_property
    def _user_texts_by_session(self) -> dict[str, dict[int, TokenizedText]]:
        """The user's turns, by turn index."""
        return {
            session_id: {
                index: TokenizedText(self._texts_by_session[session_id][index])
                for index, turn in enumerate(turns)
                if turn.speaker == "human"
            }
            for session_id, turns in self._turns_by_session.items()
        }

    @cached_property
    def _memory_text(self) -> str:
        """The memory files' text, without handoffs' last answers, which often repeat a tool's real output."""
        contents = [reader.read_with_segments(self._project, name) for name in layout.MEMORY_FILES]
        text = b" ".join(contents).decode(errors="replace")
        return collapse_whitespace(re.sub(r"(?m)^- Last answer: .*", "", text))

    def collect_evidence(self, draft: Draft, candidate_id: str) -> list[Evidence]:
        """Return evidence for each quote of `draft` in each session, or none at all if any quote is not found."""
        evidence_by_id = {}
        for raw_quote in draft.quotes:
            quote = collapse_whitespace(raw_quote)
            occurrences = self._find_occurrences(quote) or self._find_user_occurrences(quote)
            if not occurrences:
                return []
            for occurrence in occurrences:
                if len(occurrence.passage.encode()) >= _MIN_QUOTE_BYTES:
                    evidence = self._build_evidence(draft, candidate_id, occurrence)
                    evidence_by_id[evidence.id] = evidence
        return list(evidence_by_id.values())

    def collect_additional_evidence(self, draft: Draft, candidate: Candidate) -> list[Evidence]:
        """Return the evidence of `draft` that the existing `candidate` does not have."""
        recorded_ids = {evidence.id for evidence in candidate.evidence}
        return [evidence for evidence in self.collect_evidence(draft, candidate.id) if evidence.id not in recorded_ids]

    def _build_evidence(self, draft: Draft, candidate_id: str, occurrence: _Occurrence) -> Evidence:
        turn = self._turns_by_session[occurrence.session_id][occurrence.turn_index]
        passage = occurrence.passage
        original_passage = re.search(r"\s+".join(map(re.escape, passage.split())), turn.text)  # keeps line breaks
        return Evidence(
            id=compute_evidence_id(candidate_id, turn.id, passage),
            candidate_id=candidate_id,
            session=occurrence.session_id,
            time=turn.time or clock.format_iso_timestamp(),
            speaker=occurrence.speaker,
            quote=original_passage[0] if original_passage else passage,
            context=self._build_context(occurrence, passage),
            lasting=draft.lasting,
            corrected=draft.corrected,
            conflicts_with=draft.conflicts_with,
        )

    def _find_user_occurrences(self, quote: str) -> list[_Occurrence]:
        """Return each of the user's turns that contains `quote`, exactly or as `QuoteMatcher` tolerates."""
        matcher = QuoteMatcher(quote)
        occurrences = []
        for session_id, texts in self._user_texts_by_session.items():
            for index, text in texts.items():
                if span := matcher.find_span(text):
                    passage = text.text[slice(*span)]
                    if passage in quote and quote in text.text:  # keeps the quote's final punctuation
                        passage = quote
                    occurrences.append(_Occurrence(session_id, index, "human", passage))
        return occurrences

    def _find_occurrences(self, quote: str) -> list[_Occurrence]:
        """Return, for each session that contains `quote`, its first occurrence with the strongest speaker."""
        strongest = []
        for session_id in self._turns_by_session:
            if occurrences := self._find_in_session(session_id, quote):
                strongest.append(min(occurrences, key=lambda occurrence: _SPEAKER_RANKS[occurrence.speaker]))
        return strongest

    def _find_in_session(self, session_id: str, quote: str) -> list[_Occurrence]:
        occurrences = []
        agent_wrote_quote = False
        for index, turn in enumerate(self._turns_by_session[session_id]):
            text = self._texts_by_session[session_id][index]
            agent_text = text if turn.speaker == "agent" else collapse_whitespace(turn.command)
            agent_wrote_quote |= quote in agent_text
            if quote in text:
                is_echo = turn.speaker == "tool" and (agent_wrote_quote or self._is_echo(turn, quote))
                occurrences.append(_Occurrence(session_id, index, "agent" if is_echo else turn.speaker, quote))
        return occurrences

    def _is_echo(self, turn: Turn, quote: str) -> bool:
        """Return whether the tool `turn` only repeated `quote` from model output, memory or instructions."""
        memory_directory_pattern = rf"(?<![\w-]){re.escape(self._project.memory_directory.name)}(?![\w.-])"
        if re.search(memory_directory_pattern, turn.command):
            return True
        if _MEMORY_MARKER.search(f"{turn.tool} {turn.command} {turn.text}"):
            return True
        if turn.failed:
            return False
        if _MODEL_OUTPUT_TOOL.fullmatch(turn.tool):
            return True
        json_escaped_quote = files.encode_json(quote, indent=None).decode().removeprefix('"').removesuffix('"\n')
        return quote in self._memory_text or json_escaped_quote in self._memory_text

    def _build_context(self, occurrence: _Occurrence, quote: str) -> list[ContextTurn]:
        """Return excerpts of the quoted turn and its neighbours."""
        turns = self._turns_by_session[occurrence.session_id]
        start = max(occurrence.turn_index - _CONTEXT_TURNS_BEFORE, 0)
        end = occurrence.turn_index + _CONTEXT_TURNS_AFTER + 1
        context = []
        for index, turn in enumerate(turns[start:end], start):
            if index == occurrence.turn_index:
                context.append(ContextTurn(turn.speaker, _extract_excerpt(collapse_whitespace(turn.text), quote)))
            elif turn.text:
                context.append(ContextTurn(turn.speaker, truncate_line(turn.text, _CONTEXT_LENGTH)))
        return context


class RecurringQuoteVerifier(QuoteVerifier):
    """Finds quotes in the user's turns of many sessions. One that is not found is dropped, but not its draft."""

    @override
    def collect_evidence(self, draft: Draft, candidate_id: str) -> list[Evidence]:
        """Return one piece of evidence for each session that the quotes of `draft` support."""
        occurrence_by_session: dict[str, _Occurrence] = {}
        for quote in draft.quotes:
            occurrences = [
                occurrence
                for occurrence in self._find_user_occurrences(collapse_whitespace(quote))
                if len(occurrence.passage.encode()) >= _MIN_QUOTE_BYTES
            ]
            # The last occurrence in a session is kept, because it may be a repeat after the approval.
            specific = {each.session_id: each for each in occurrences if self._is_specific(each)}
            occurrence_by_session |= specific
            uncited = [each for each in occurrences if each.session_id not in occurrence_by_session]
            if uncited and not specific:
                occurrence_by_session[uncited[0].session_id] = uncited[0]
        draft = replace(draft, corrected=None)  # a repeat counts against an approved rule, whatever the agent did
        return [self._build_evidence(draft, candidate_id, each) for each in occurrence_by_session.values()]

    @override
    def collect_additional_evidence(self, draft: Draft, candidate: Candidate) -> list[Evidence]:
        """Omit the turns that are already evidence: successive passes quote them with different boundaries."""
        recorded_turns = {(row.session, row.time) for row in candidate.evidence if row.corrected is not False}
        evidence = super().collect_additional_evidence(draft, candidate)
        return [row for row in evidence if (row.session, row.time) not in recorded_turns]

    def _is_specific(self, occurrence: _Occurrence) -> bool:
        """Return whether `occurrence` counts although the model may have quoted the same words from another session.

        A short fragment from inside a clause, or a negated one, may be a coincidence.
        """
        before, _, after = self._texts_by_session[occurrence.session_id][occurrence.turn_index].partition(
            occurrence.passage
        )
        before = before[-_PRECEDING_LENGTH:]
        if _NEGATION_BEFORE.search(before) or _NEGATION_AFTER.match(after):
            return False
        return len(occurrence.passage.encode()) >= _MIN_SPECIFIC_QUOTE_BYTES or bool(_CLAUSE_START.search(before))


def _extract_excerpt(text: str, quote: str) -> str:
    """Return `quote` with up to `_CONTEXT_LENGTH` characters of `text` on each side."""
    offset = text.find(quote)
    start = max(offset - _CONTEXT_LENGTH, 0)
    end = offset + len(quote) + _CONTEXT_LENGTH
    prefix = "…" if start > 0 else ""
    suffix = "…" if end < len(text) else ""
    return prefix + text[start:end] + suffix
