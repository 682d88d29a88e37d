"""A minimal project for the search tests."""

from pathlib import Path

from agent_kit.project import Project
from agent_kit.project.installation import Installation
from agent_kit.search import find_relevant_entries, search_memory
from agent_kit.util import files


class SearchProject(Project):
    """A project with no Git repository, whose memory files are written directly."""

    def __init__(self, root):
        super().__init__(Path(root, ".git", "agent-kit"), Installation(machine_id="test"))

    def write_json(self, name, value):
        records = value if name.endswith(".jsonl") else [value]
        data = b"".join(files.encode_json(record, None) for record in records)
        files.write_atomic(self.memory_directory / name, data, durable=False)

    def write_experiences(self, *texts, **fields):
        """Write one experience for each text, with the ids e0, e1 and so on."""
        records = [{"id": f"e{index}", "description": text, **fields} for index, text in enumerate(texts)]
        self.write_json("experiences.jsonl", records)

    def write_session(self, session_id, *turns):
        header = {"format": 1, "session": session_id, "host": "claude", "started": "2026-03-01T10:00:00Z"}
        records = [{"speaker": speaker, "text": text} for speaker, text in turns]
        self.write_json(f"sessions/{session_id}.jsonl", [header, *records])

    def search_ids(self, query, **options):
        return [hit.id for hit in search_memory(self, query, **options)]

    def find_relevant_ids(self, prompt, excluded_ids=()):
        return [hit.id for hit in find_relevant_entries(self, prompt, set(excluded_ids))]

    def read_index_files(self):
        return b"".join(path.read_bytes() for path in self.local_directory.glob("search*"))
