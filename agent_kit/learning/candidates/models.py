"""The data model of candidates, their evidence and the user's decisions.

All structs but `Candidate` are stored in `candidate.json`, so their serialized field names must not change.
"""

import re
from typing import Literal, NamedTuple

import msgspec

from agent_kit.learning.candidates import deny_commands
from agent_kit.learning.candidates.draft_format import (
    get_draft_body,
    parse_skill,
    remove_precedence_lines,
    render_approved_text,
    slugify,
)
from agent_kit.learning.candidates.duplicates import DuplicateKey, compute_duplicate_key, normalize_text
from agent_kit.memory.layout import CANDIDATES_PREFIX
from agent_kit.project.installation import FORMAT_VERSION
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest

InstructionKind = Literal["rule", "skill", "identity"]
CandidateKind = Literal[InstructionKind, "fact"]
CandidateState = Literal["waiting", "adopted", "rejected", "retired"]
DecisionAction = Literal["approve", "reject", "retire"]
type CandidatesById = dict[str, Candidate]

_ID_DIGEST_LENGTH = 8
_MIN_RECURRING_SESSIONS = 2
_HIGH_CONFIDENCE_SCORE = 3
_MEDIUM_CONFIDENCE_SCORE = 2
_IMPORTANCE_RANKS = {"high": 0, "medium": 1, "low": 2}
_STATE_AFTER_ACTION: dict[DecisionAction, CandidateState] = {
    "approve": "adopted",
    "reject": "rejected",
    "retire": "retired",
}


class CandidateMetadata(msgspec.Struct, kw_only=True):
    """The properties that a candidate gets when it is drafted."""

    id: str  # derived from the first draft, so that two machines give the same text the same id
    kind: CandidateKind
    file: str = ""  # the draft file, relative to the candidate's directory; the user may edit it
    draft_digest: str = msgspec.field(default="", name="drafted")  # of the draft file before any edit
    name: str = ""
    importance: str = "medium"
    signal: str | None = None
    check: str | None = None
    probe: str | None = None
    origin: Literal["drafter", "offline", "agent", "person", "guard"] = "drafter"
    conflicts_with: list[str] = []
    target: str | None = None  # identity changes only: the file to change
    replaces: str | None = None  # identity changes only: the passage that the draft replaces
    supersedes: list[str] = []  # the ids of the rules or facts that the approval replaces, and retirement restores
    is_merge: bool = msgspec.field(default=False, name="merge")  # those agree, so none of them becomes outdated


class ContextTurn(msgspec.Struct):
    """A transcript turn that is shown around a quote."""

    speaker: str
    text: str


class Event(msgspec.Struct):
    """An entry in a candidate's history. Events are append-only, so sync merges them by `id`."""

    id: str
    candidate_id: str = msgspec.field(name="item")
    time: str


class SkillUse(Event):
    """A host loaded the approved skill in `session`."""

    session: str


class Evidence(Event, kw_only=True):
    """A quote from `session` that supports the candidate."""

    session: str
    speaker: str  # determined from the transcript, never by the model
    quote: str
    context: list[ContextTurn] = []
    lasting: bool = False  # whether the quote is meant to apply to future sessions too
    corrected: bool | None = None
    conflicts_with: list[str] = []  # a recurrence may contradict candidates that are newer than the first draft
    proposed: bool = False  # whether `quote` is the reason given to `propose`


class Decision(Event, kw_only=True):
    """The user's approval, rejection or retirement of the candidate."""

    action: DecisionAction
    number: int  # the count of earlier decisions; it orders decisions, because clocks differ between machines
    by: str
    reason: str = ""
    text: str = ""  # the text that was installed or removed
    local: bool = False
    # The conflicting candidates that stay approved, and those of them before which this one comes.
    resolved_conflict_ids: list[str] = msgspec.field(default_factory=list, name="settles")
    preceded_ids: list[str] | None = msgspec.field(default=None, name="precedes")
    deny_commands: list[str] = []
    entry_id: str | None = msgspec.field(default=None, name="entry")  # the fact that the approval added


class CandidateFile(msgspec.Struct):
    """The content of one `candidate.json`."""

    format: int = FORMAT_VERSION
    items: list[CandidateMetadata] = []
    facts: list[CandidateMetadata] = []  # not among `items`, where version 0.1 would reject their kind
    evidence: list[Evidence] = []
    decisions: list[Decision] = []
    uses: list[SkillUse] = []


class Precedence(NamedTuple):
    """A candidate's position relative to a conflicting one."""

    is_first: bool
    is_declared: bool  # by the approval of this candidate, not of the other


class Candidate(msgspec.Struct, dict=True):
    """A candidate with the events that all machines have recorded for it."""

    metadata: CandidateMetadata
    directories: list[str]  # several if machines drafted it independently; the first one holds `draft`
    draft: str
    evidence: list[Evidence] = []
    decisions: list[Decision] = []
    uses: list[SkillUse] = []
    conflict_ids: set[str] = set()  # symmetric: it does not matter which candidate declares the conflict
    precedence: dict[str, Precedence] = {}  # by the id of the other candidate
    # `install.checkout_view` sets these. It also adds candidates without `directories`, and approvals without an `id`.
    installed_text: str | None = None
    edited_deny_commands: list[str] | None = None
    hand_edits: list[str] = []
    is_draft_from_checkout: bool = False

    @property
    def id(self) -> str:
        return self.metadata.id

    @property
    def kind(self) -> CandidateKind:
        return self.metadata.kind

    @property
    def draft_path(self) -> str:
        """The path of the draft file, relative to the memory directory. Empty if the candidate is not stored."""
        if not self.directories:
            return ""
        return f"{CANDIDATES_PREFIX}{self.directories[0]}/{self.metadata.file}"

    @property
    def state(self) -> CandidateState:
        return _STATE_AFTER_ACTION[self.decisions[-1].action] if self.decisions else "waiting"

    @property
    def approvals(self) -> list[Decision]:
        """All approvals, oldest first, including those that a later decision superseded."""
        return [decision for decision in self.decisions if decision.action == "approve"]

    @property
    def text(self) -> str:
        """The installed or approved text if the candidate is approved, otherwise the draft."""
        if self.state != "adopted":
            return self.draft
        return self.installed_text or self.decisions[-1].text

    @property
    def is_local(self) -> bool:
        """Whether the candidate is approved for untracked files only."""
        return self.state == "adopted" and self.decisions[-1].local

    @property
    def drafted_deny_commands(self) -> list[str]:
        return deny_commands.parse_lines(self.draft) if self.kind == "rule" else []

    @property
    def deny_commands(self) -> list[str]:
        """The installed or approved command prefixes if the candidate is approved, otherwise those in the draft."""
        if self.state != "adopted":
            return self.drafted_deny_commands
        return self.decisions[-1].deny_commands if self.edited_deny_commands is None else self.edited_deny_commands

    def render_draft(self) -> str:
        """Return the text that an approval installs, before any precedence line. Raise KitError if it is invalid."""
        return render_approved_text(self.id, self.kind, self.metadata.name, self.draft)

    @property
    def body(self) -> str:
        """`text` without a skill's front matter, denied commands and precedence lines."""
        return remove_precedence_lines(get_draft_body(self.kind, self.text))

    @property
    def duplicate_key(self) -> DuplicateKey:
        return compute_duplicate_key(self.body)

    @property
    def session_count(self) -> int:
        """The number of sessions with evidence from the user or a tool. The agent's own text never counts."""
        return len({row.session for row in self.evidence if row.session and row.speaker in ("human", "tool")})

    @property
    def is_stated_by_user(self) -> bool:
        return any(row.lasting and row.speaker == "human" for row in self.evidence)

    @property
    def is_proposed(self) -> bool:
        """Whether the candidate was requested explicitly, not only extracted from a transcript."""
        return self.metadata.origin not in ("drafter", "offline") or any(row.proposed for row in self.evidence)

    @property
    def standing(self) -> Literal["ready", "watching"]:
        if self.is_proposed or self.is_stated_by_user or self.session_count >= _MIN_RECURRING_SESSIONS:
            return "ready"
        return "watching"

    @property
    def confidence(self) -> Literal["high", "medium", "low"]:
        score = self.session_count
        if self.is_stated_by_user:
            score += 1
        if score >= _HIGH_CONFIDENCE_SCORE:
            return "high"
        if score >= _MEDIUM_CONFIDENCE_SCORE:
            return "medium"
        return "low"


def compute_candidate_id(kind: str, text: str) -> str:
    """Return an id such as `r-0123abcd`: the first letter of `kind` and a digest of the normalized `text`."""
    return f"{kind[0]}-{compute_digest(normalize_text(text), _ID_DIGEST_LENGTH)}"


def get_importance_rank(importance: str | None) -> int:
    """Return a sort key that puts high `importance` first. An unknown value counts as medium."""
    return _IMPORTANCE_RANKS.get(importance or "", _IMPORTANCE_RANKS["medium"])


def get_skill_name(candidate: Candidate, text: str) -> str:
    """Return the name of the directory for the SKILL.md content `text`."""
    # Front matter from `render_skill` is matched directly, which avoids the YAML parser.
    if match := re.match(r'---\nname: "([^"\\\n]+)"\n', text):
        return slugify(match[1], candidate.id)
    try:
        return slugify(parse_skill(text).name or candidate.metadata.name, candidate.id)
    except KitError:
        return candidate.id
