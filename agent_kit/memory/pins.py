"""Pinned facts, which every briefing holds in full. A limit on their total size is what guarantees that."""

from collections.abc import Collection, Iterable

from agent_kit.memory import layout, reader, writer
from agent_kit.memory.briefing_items import format_pinned_fact
from agent_kit.memory.reader import MemoryEntry
from agent_kit.project import Project
from agent_kit.util import clock
from agent_kit.util.errors import KitError

PINNED_FIELD = "pinned"
_MAX_PINNED_BYTES = 4_500
_MAX_GLOBAL_PINNED_BYTES = 1_500
_TRUE_SPELLINGS = ("true", "yes", "1")


def get_pin_limit(project: Project) -> int:
    """Return the maximum total size of the pinned facts of a memory, as `measure_pinned_facts` counts it."""
    return _MAX_GLOBAL_PINNED_BYTES if project.is_user_scope else _MAX_PINNED_BYTES


def is_pinned(fact: MemoryEntry) -> bool:
    """Return whether `fact` has a true `pinned` field."""
    return reader.get_field(fact.value, PINNED_FIELD).strip().lower() in _TRUE_SPELLINGS


def measure_pinned_facts(facts: Iterable[MemoryEntry]) -> int:
    """Return the size of `facts` in a briefing, in UTF-8 bytes: the strictest unit of any host that they sync to."""
    return sum(len(format_pinned_fact(fact).encode()) + 1 for fact in facts)


def list_pinned_facts(project: Project) -> list[MemoryEntry]:
    """Return the pinned facts that have no correction, in file order."""
    replacements = reader.read_replacements(project)
    facts = reader.read_entries(project, layout.KNOWLEDGE_FILE)
    return [fact for fact in facts if is_pinned(fact) and fact.id not in replacements]


def require_pin_capacity(project: Project, fact: MemoryEntry, replaced_ids: Collection[str] = ()) -> None:
    """Raise KitError if pinning `fact`, instead of `replaced_ids`, would grow the pinned facts past their limit."""
    pinned_facts = list_pinned_facts(project)
    other_size = measure_pinned_facts(other for other in pinned_facts if other.id not in (fact.id, *replaced_ids))
    fact_size = measure_pinned_facts([fact])
    limit = get_pin_limit(project)
    if other_size + fact_size > max(limit, measure_pinned_facts(pinned_facts)):
        raise KitError(
            f"Pinned facts are limited to {limit:,} bytes, so that every briefing holds them all. This one needs "
            f"{fact_size:,}, and {max(limit - other_size, 0):,} are free. Nothing was changed. Shorten it, or run "
            "`agent-kit unpin ID`; `agent-kit restore` shows the pinned facts."
        )


def require_capacity_for_new_fact(
    project: Project, origin: writer.WriteOrigin, topic: str, text: str, replaced_ids: Collection[str]
) -> None:
    """Call `require_pin_capacity` for a fact that is not yet stored."""
    fact_id = writer.generate_id("k-")
    fact = MemoryEntry(fact_id, "knowledge", clock.format_iso_timestamp(), origin.author, "", topic, text, value=None)
    require_pin_capacity(project, fact, replaced_ids)
