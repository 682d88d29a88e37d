"""`agent-kit publish`: selecting and checking the entries to add to the static site or withdraw. Nothing is pushed."""

import re
from collections.abc import Sequence
from pathlib import Path

from agent_kit.memory.corrections import list_current_versions
from agent_kit.memory.layout import ENTRY_KINDS
from agent_kit.memory.reader import MemoryEntry, find_entries, read_replacements
from agent_kit.project import Project
from agent_kit.project.unattended import require_user
from agent_kit.search import outdated
from agent_kit.util import clock, files
from agent_kit.util.errors import KitError
from agent_kit.util.hashing import compute_digest
from agent_kit.util.redact import MARK, redact_json
from agent_kit.util.text import escape_control_characters
from agent_kit.web.entry_views import get_display_text
from agent_kit.web.site_destinations import BranchDestination, DirectoryDestination
from agent_kit.web.static_site import Post, build_site_files

_PERSONAL_DATA_PATTERNS = {
    "an e-mail address": r"(?a)[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*\.[A-Za-z]{2,}",
    "a home path": r"(?a)(?<![\w.])(?:/home/|/Users/|/root\b|\b[A-Za-z]:\\Users\\|~/)[^\s\"'`<>,;)、。]*",
    "the mark of a removed secret": re.escape(MARK),
}


class Publication:
    """A pending change to the site. `apply_changes` publishes exactly the `posts` that were previewed."""

    def __init__(
        self, project: Project, entry_ids: Sequence[str], *, withdraw: bool, output_directory: Path | None
    ) -> None:
        require_user("publish")
        self._project = project
        self._withdraw = withdraw
        self.destination = DirectoryDestination(output_directory) if output_directory else BranchDestination(project)
        self.site = self.destination.read_site()
        self.posts = {
            entry_id: self._find_published_post(entry_id) if withdraw else _build_post(project, entry_id)
            for entry_id in entry_ids
        }
        self._old_values = outdated.load_outdated_values(project)
        self._old_values_by_page = {
            name: value for value in self._old_values for name in _list_page_names(value.entry_id)
        }
        self._correction_ids_by_page = {
            name: value.correction_id for value in self._old_values for name in _list_page_names(value.correction_id)
        }
        self.superseded_posts = [] if withdraw else self._list_superseded_posts()

    def apply_changes(self, title: str | None = None) -> None:
        with files.acquire_file_lock(self._project.publish_lock_path):
            self.site = self.destination.read_site()
            posts_by_name = {post.name: post for post in self.site.posts}
            for post in self.superseded_posts:
                posts_by_name.pop(post.name, None)
            for post in self.posts.values():
                if self._withdraw:
                    posts_by_name.pop(post.name, None)
                else:
                    posts_by_name[post.name] = post
            self.site.posts = list(posts_by_name.values())
            self.site.title = escape_control_characters(title or self.site.title)
            self.destination.write_files(build_site_files(self.site))

    def find_outdated_label(self, post: Post) -> str | None:
        """Return the mark of a `post` whose entry was corrected or forgotten, or that repeats one that was."""
        value = self._old_values_by_page.get(post.name)
        if value is None:
            correction_id = self._correction_ids_by_page.get(post.name, "")
            value = outdated.find_outdated_value(self._old_values, post.text, entry_id=correction_id)
        return value.label if value else None

    def list_warnings(self, reference: str) -> list[str]:
        """Describe what the post of `reference` contains that the user may not intend to make public."""
        post = self.posts[reference]
        warnings = _find_privacy_warnings(post)
        if label := self.find_outdated_label(post):
            warnings.append(f"an old value: {label}")
        entry_id, _ = _parse_reference(reference)
        if conflicting_ids := outdated.load_conflicts(self._project).get(entry_id):
            warnings.append(f"a correction that conflicts with {', '.join(conflicting_ids)}")
        return warnings

    def _list_superseded_posts(self) -> list[Post]:
        """Return the published posts of the entries that those in `posts` correct."""
        correction_ids = {self._correction_ids_by_page.get(post.name) for post in self.posts.values()}
        return [
            post
            for post in self.site.posts
            if (value := self._old_values_by_page.get(post.name)) and value.correction_id in correction_ids
        ]

    def _find_published_post(self, reference: str) -> Post:
        """Return the post that `reference`, an entry id or a page's file name, identifies."""
        entry_id, kinds = _parse_reference(reference)
        page_names = {reference.removesuffix(".html"), *(_compute_page_name(kind, entry_id) for kind in kinds)}
        posts = [post for post in self.site.posts if post.name in page_names]
        if len(posts) != 1:
            raise KitError(
                f"{reference!r} does not identify exactly one entry in {self.destination.name}. "
                "`agent-kit publish` without ids lists the pages."
            )
        return posts[0]


def _find_privacy_warnings(post: Post) -> list[str]:
    patterns = list(_PERSONAL_DATA_PATTERNS.items())
    home_directory = str(Path.home())
    if len(home_directory) > 1:  # "/" would match every path
        patterns.append(("a home path", re.escape(home_directory) + r"\S*"))
    text = f"{post.title}\n{post.text}"
    warnings = (f"{label}: {match.rstrip('.')}" for label, pattern in patterns for match in re.findall(pattern, text))
    return list(dict.fromkeys(warnings))


def _parse_reference(reference: str) -> tuple[str, list[str]]:
    """Return the entry id and the kinds that it may have. `diary:ID` selects one kind, as it does for `forget`."""
    kind, _, entry_id = reference.partition(":")
    if entry_id and kind in ENTRY_KINDS.values():
        return entry_id, [kind]
    return reference, list(ENTRY_KINDS.values())


def _compute_page_name(kind: str, entry_id: str) -> str:
    return compute_digest([kind, entry_id])


def _list_page_names(entry_id: str) -> set[str]:
    """Return the name that the page of `entry_id` has for each kind of entry."""
    return {_compute_page_name(kind, entry_id) for kind in ENTRY_KINDS.values()}


def _build_post(project: Project, reference: str) -> Post:
    entry_id, kinds = _parse_reference(reference)
    entries_by_kind = {entry.kind: entry for _, entry in find_entries(project, entry_id) if entry.kind in kinds}
    if len(entries_by_kind) > 1:
        qualified_ids = ", ".join(f"{kind}:{entry_id}" for kind in entries_by_kind)
        raise KitError(f"Several entries have that id. Specify one of: {qualified_ids}.")
    if not entries_by_kind:
        raise KitError(f"There is no entry {reference!r} to publish. `agent-kit show diary` lists ids.")
    (entry,) = entries_by_kind.values()
    if entry.id in read_replacements(project):
        current_ids = " or ".join(list_current_versions(project, entry.id))
        raise KitError(f"{reference} was corrected, so nothing was published. Publish {current_ids} instead.")
    _require_publishable(entry, reference)
    timestamp = clock.parse_timestamp(entry.time)
    return Post(
        name=_compute_page_name(entry.kind, entry_id),
        title=escape_control_characters(entry.title),
        date=timestamp.date().isoformat() if timestamp else "",
        text=escape_control_characters(get_display_text(entry)),
    )


def _require_publishable(entry: MemoryEntry, reference: str) -> None:
    # For an entry without a text field, `entry.text` is a rendering of its other fields, which must stay private.
    field_values = entry.value.values() if isinstance(entry.value, dict) else [entry.value]
    if not entry.text.strip() or entry.text not in field_values:
        raise KitError(f"{reference} has no text field to publish. Add one in its file in memory.")
    keyed_text = [entry.title, {entry.title.rpartition(" / ")[2]: entry.text}]  # the key may identify a secret
    if redact_json(keyed_text) != keyed_text:
        raise KitError(f"{reference} contains a secret, so nothing was published. `agent-kit sync` redacts it.")
