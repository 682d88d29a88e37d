"""The part of a commit that validates the changed files of the experience log, and seals its head."""

from collections.abc import Collection
from functools import partial

from agent_kit.memory import layout, reader, segments
from agent_kit.memory.layout import EXPERIENCES_FILE
from agent_kit.project import Project
from agent_kit.sync import merge_context, originals, working_tree
from agent_kit.sync.log_merge import LogFiles, LogMerger, select_log_files
from agent_kit.sync.merge_context import MergeContext
from agent_kit.sync.repository import LAST_COMMIT_REF, MemoryRepository, TreeChanges


def is_seal_due(project: Project) -> bool:
    """Return whether the head on disk is over `MAX_HEAD_BYTES`."""
    path = project.memory_directory / EXPERIENCES_FILE
    return path.is_file() and path.stat().st_size > layout.MAX_HEAD_BYTES


def _read_disk_files(project: Project, context: MergeContext, paths: Collection[str]) -> LogFiles:
    """Return the content of those of `paths` that exist, and report the others as restored."""
    disk_files = {}
    for path in paths:
        data = reader.read_memory_file(project, path)
        if data is None:
            context.warnings[path] = f"{path} was missing, and was restored from history."
        else:
            disk_files[path] = data
    return disk_files


def _merge_disk_files(project: Project, context: MergeContext, merger: LogMerger, disk_files: LogFiles) -> None:
    # Segments come first, so that lines which an interrupted commit moved there are not missing from the head.
    segment_files = {path: data for path, data in disk_files.items() if path != EXPERIENCES_FILE}
    head_files = {path: data for path, data in disk_files.items() if path == EXPERIENCES_FILE}
    for edited_files in (segment_files, head_files):
        merger.merge_edits(edited_files)
        originals.save_original(project, context, EXPERIENCES_FILE, b"".join(edited_files.values()))
    old_data = b"".join((merger.committed_files | disk_files).values())
    new_data = b"".join(filter(None, merger.list_results().values()))
    context.warn_about_renamed_ids(EXPERIENCES_FILE, old_data, new_data)


def collect_log_changes(
    repository: MemoryRepository,
    context: MergeContext,
    changed_paths: Collection[str] = (),
    head_snapshot: bytes | None = None,
) -> TreeChanges:
    """Merge the edits of the head and of `changed_paths`, seal, rewrite the files, and return the changes to commit.

    `head_snapshot` is content to commit in place of the head's current one.
    """
    project = repository.project
    tree = select_log_files(repository.list_tree(LAST_COMMIT_REF))
    # Git does not report a new segment that a .gitignore hides.
    paths = {EXPERIENCES_FILE, *changed_paths, *(segments.list_segment_paths(project) - tree.keys())}
    working_tree.require_regular_paths(project, paths)
    if head_snapshot is None:
        disk_files = _read_disk_files(project, context, paths)
    else:
        disk_files = _read_disk_files(project, context, paths - {EXPERIENCES_FILE}) | {EXPERIENCES_FILE: head_snapshot}
    merger = LogMerger(project, context, tree, partial(repository.run_git, "cat-file", "blob"))
    merger.load_files(paths)
    _merge_disk_files(project, context, merger, disk_files)
    merger.seal_head()
    results = merger.list_results()
    working_tree.require_regular_paths(project, results)
    # Rejected content must be on disk before its file is overwritten.
    changes: TreeChanges = dict(merge_context.write_quarantined_files(project, context))
    for path, data in results.items():
        committed_data = merger.committed_files.get(path)
        expected_data = disk_files.get(path) if path in paths else committed_data
        # A file that was edited meanwhile is left as it is, and the next commit merges it as a stale copy.
        working_tree.replace_if_unchanged(project, path, data, expected_data)
        if data != committed_data:
            changes[path] = data
    return changes
