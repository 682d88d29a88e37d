"""Replace facts with the text of an approved `fact` candidate, and undo that. Write inside `open_transaction`."""

from agent_kit.learning.candidates.models import Candidate, Decision
from agent_kit.learning.install.change_set import ChangeSet
from agent_kit.memory import corrections, layout, pins, reader, writer
from agent_kit.project import Project
from agent_kit.sync.tombstones import apply_tombstones
from agent_kit.util.errors import KitError


def list_current_facts(project: Project) -> list[reader.MemoryEntry]:
    """Return the facts that no other entry replaces."""
    replacements = reader.read_replacements(project)
    return [fact for fact in reader.read_entries(project, layout.KNOWLEDGE_FILE) if fact.id not in replacements]


def _get_source_facts(project: Project, candidate: Candidate) -> list[reader.MemoryEntry]:
    facts_by_id = {fact.id: fact for fact in list_current_facts(project)}
    source_ids = candidate.metadata.supersedes
    if not source_ids or not facts_by_id.keys() >= set(source_ids):
        raise KitError(
            f"A fact that {candidate.id} would replace has been corrected or forgotten since. "
            "Reject it, and run `agent-kit consolidate` again."
        )
    return [facts_by_id[fact_id] for fact_id in source_ids]


def _format_facts(facts: list[reader.MemoryEntry]) -> str:
    return "".join(f"{fact.text} ({fact.id})\n" for fact in facts)


def preview_approval(change_set: ChangeSet, candidate: Candidate, text: str) -> None:
    project = change_set.project
    sources = _get_source_facts(project, candidate)
    if any(map(pins.is_pinned, sources)):
        pins.require_pin_capacity(project, sources[-1]._replace(text=text), candidate.metadata.supersedes)
    old_text = _format_facts(sources)
    change_set.preview_change(project.memory_directory / layout.KNOWLEDGE_FILE, old_text, text + "\n")


def preview_retirement(change_set: ChangeSet, candidate: Candidate) -> None:
    project = change_set.project
    entry_id = candidate.decisions[-1].entry_id
    if entry_id and (correction_id := reader.read_replacements(project).get(entry_id)):
        raise KitError(f"{correction_id} has replaced the result of {candidate.id}. Undo or forget that one first.")
    facts = reader.read_entries(project, layout.KNOWLEDGE_FILE)
    old_text = _format_facts([fact for fact in facts if fact.id == entry_id])
    new_text = _format_facts([fact for fact in facts if fact.id in candidate.metadata.supersedes])
    change_set.preview_change(project.memory_directory / layout.KNOWLEDGE_FILE, old_text, new_text)


def write_approval(project: Project, candidate: Candidate, approval: Decision) -> None:
    """Add the approved text as a fact that replaces the source facts. They stay in the file."""
    sources = _get_source_facts(project, candidate)
    topic = sources[-1].title.partition(" / ")[0]
    fields: dict[str, object] = {"text": approval.text, "source": f"consolidation {candidate.id}"}
    if any(map(pins.is_pinned, sources)):
        fields[pins.PINNED_FIELD] = True
    if candidate.metadata.is_merge:
        fields[corrections.MERGED_FIELD] = True
    (approval.entry_id,) = writer.add_knowledge(project, writer.WriteOrigin("person"), [(topic, fields)])
    for source in sources:
        writer.record_replacement(project, source.id, approval.entry_id)


def write_retirement(project: Project, candidate: Candidate) -> None:
    """Delete the fact that the approval added, which makes the source facts current again."""
    if entry_id := candidate.decisions[-1].entry_id:
        # The replacement rows go too: version 0.1 applies a row even if its new entry is forgotten.
        tombstones = {f"{layout.REPLACEMENTS_FILE}#{old_id}>{entry_id}" for old_id in candidate.metadata.supersedes}
        tombstones.add(f"{layout.KNOWLEDGE_FILE}#{entry_id}")
        apply_tombstones(project, tombstones, {layout.KNOWLEDGE_FILE, layout.REPLACEMENTS_FILE})
