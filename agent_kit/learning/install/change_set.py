"""Compute the changes to a checkout's instruction files that install or remove candidates."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, override

from agent_kit.hosts.instruction_files import MARKDOWN_FILE_NAMES, read_text_or_empty
from agent_kit.hosts.protocol import Host
from agent_kit.hosts.registry import list_hosts
from agent_kit.learning.candidates import deny_commands, precedence
from agent_kit.learning.candidates.draft_format import compute_wording_key, split_other_fields
from agent_kit.learning.candidates.models import Candidate, CandidateKind, CandidatesById, get_skill_name
from agent_kit.learning.candidates.sanitize import sanitize_instruction
from agent_kit.learning.install import codex_override, identity_edits, rules_block
from agent_kit.learning.install.denied_commands import DeniedCommands
from agent_kit.learning.install.staged_files import SKILL_FILE_NAME, StagedFiles
from agent_kit.project import Project
from agent_kit.util import markdown
from agent_kit.util.errors import KitError

_RULE_FILE_NAMES = (*MARKDOWN_FILE_NAMES, ".claude/CLAUDE.md", ".claude/rules/agent-kit.local.md")
_SKILL_ID_PATTERN = re.compile(r"(?m)^ +agent-kit: ['\"]?(s-[0-9a-f]{8})\b")  # in the front matter from `render_skill`


class InstalledCopy(NamedTuple):
    """A rule or skill that was found in the checkout by its marker."""

    candidate_id: str
    kind: CandidateKind
    text: str
    path: Path
    is_local: bool


def _deduplicate_paths(paths: Iterable[Path]) -> list[Path]:
    """Keep the first of the `paths` that resolve to the same file."""
    paths_by_target: dict[Path, Path] = {}
    for path in paths:
        paths_by_target.setdefault(path.resolve(), path)
    return list(paths_by_target.values())


class ChangeSet(StagedFiles):
    """Staged installations and removals of candidates, for all hosts of the project."""

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.hosts = list_hosts(project)
        self.warnings: list[str] = []
        self.denied_commands = DeniedCommands(project, self)
        self._preview_paths: set[Path] = set()
        self.override_path = self.checkout / codex_override.OVERRIDE_FILE_NAME
        self.shadowed_path = self.checkout / codex_override.SHADOWED_FILE_NAME

    def add_candidate(self, candidate: Candidate, text: str, *, local: bool, keep_current: bool = False) -> None:
        """Stage `text` as the installed form of `candidate`, replacing earlier copies.

        With `keep_current`, a copy of the latest approval stays as it is, including hand edits.
        """
        if local and candidate.kind == "identity":
            raise KitError(
                f"{candidate.id} changes the identity file, so it cannot be local. Approve it without --local."
            )
        target_paths = self._list_target_paths(candidate, text, local=local)
        kept_paths = [path for path in target_paths if keep_current and self._is_current(path, candidate)]
        # A rule or skill is updated in place, but an identity change must be reverted before it is applied again.
        retained_paths = kept_paths if candidate.kind == "identity" else target_paths
        if candidate.approvals:
            for path in self._list_installed_paths(candidate):
                if path not in retained_paths:
                    self._remove_from_file(path, candidate)
        for path in target_paths:
            if path not in kept_paths:
                self._add_to_file(path, candidate, text)
        if local or candidate.kind == "skill":
            self.stage_git_ignore(target_paths, is_ignored=local)
        self._refresh_override()

    def remove_candidate(self, candidate: Candidate) -> str:
        """Stage the removal of `candidate`. Return the removed text, including hand edits."""
        removed_text = candidate.approvals[-1].text
        for path in self._list_installed_paths(candidate):
            removed_text = self._get_installed_text(path, candidate) or removed_text
            self._remove_from_file(path, candidate)
        self.denied_commands.stage_commands(candidate.id, [])
        self._refresh_override()
        return removed_text

    def update_denied_commands(self, candidate: Candidate, commands: list[str]) -> None:
        """Make the hosts deny `commands`, and list them under each copy of the rule, from which a clone reads them."""
        self.denied_commands.stage_commands(candidate.id, commands)
        for path, listed_commands in self.read_denied_commands(candidate).items():
            if listed_commands != commands:
                self._stage_rule(path, candidate, self._get_installed_text(path, candidate) or "", commands)
        self._refresh_override()

    def has_denied_commands(self, candidate: Candidate, commands: list[str]) -> bool:
        are_listed = all(listed == commands for listed in self.read_denied_commands(candidate).values())
        return are_listed and self.denied_commands.is_installed(candidate.id, commands)

    def read_denied_commands(self, candidate: Candidate) -> dict[Path, list[str]]:
        """Return the commands that each installed or staged copy of `candidate` lists."""
        if candidate.kind != "rule":
            return {}
        new_paths = [path for path in self._staged_texts if path in (*self._shared_files, *self._local_files)]
        paths = _deduplicate_paths([*new_paths, *self._existing_rule_files])
        rules = {path: rules_block.read_rule(self.read_file(path) or "", candidate.id) for path in paths}
        return {path: deny_commands.parse_lines(rule) for path, rule in rules.items() if rule is not None}

    def update_precedence(self, candidate: Candidate, lines: list[str]) -> None:
        """Make `lines` the precedence lines of each installed copy of `candidate`, and keep the rest of its text."""
        for path, text in self._list_misordered_copies(candidate, lines):
            self._add_to_file(path, candidate, precedence.replace_lines(text, lines))
        self._refresh_override()

    def has_precedence(self, candidate: Candidate, lines: list[str]) -> bool:
        return not self._list_misordered_copies(candidate, lines)

    def _list_misordered_copies(self, candidate: Candidate, lines: list[str]) -> list[tuple[Path, str]]:
        if candidate.kind == "identity":
            return []
        copies = (
            (path, self._get_installed_text(path, candidate) or "") for path in self._list_installed_paths(candidate)
        )
        return [(path, text) for path, text in copies if set(precedence.parse_lines(text)) != set(lines)]

    def preview_change(self, path: Path, old_text: str, new_text: str) -> None:
        """Show a change to `path` in the diff. The caller makes it; `write_files` does not."""
        self._original_texts[path] = old_text
        self._staged_texts[path] = new_text
        self._preview_paths.add(path)

    @override
    def write_files(self) -> None:
        for path in self._preview_paths:
            self.stage_file(path, self._original_texts[path])
        with self.denied_commands.record_installation():
            super().write_files()

    def is_installed(self, candidate: Candidate, *, everywhere: bool) -> bool:
        """Return whether any file has any version of `candidate`, or with `everywhere`, all hosts have the latest."""
        if not everywhere:
            return bool(self._list_installed_paths(candidate))
        approval = candidate.approvals[-1]
        target_paths = self._list_target_paths(candidate, approval.text, local=approval.local)
        if not all(self._is_current(path, candidate) for path in target_paths):
            return False
        return self.override_path not in target_paths or self._render_override() == self.read_file(self.override_path)

    def list_caveats(self) -> list[str]:
        """Return the reasons why the staged changes would have no effect, or less than expected."""
        has_managed_override = codex_override.is_managed_override(self._staged_texts.get(self.override_path))
        caveats = []
        for path, _, new_text in self.list_changes():
            if not new_text or path.suffix != ".md":
                continue
            includes_shared_file = has_managed_override and path == self.override_path
            for host in self.hosts:
                if self._is_read_by_host(path, host):
                    caveats += host.list_load_warnings(
                        self.checkout, path, new_text.encode(), includes_shared_file=includes_shared_file
                    )
            if path.name != SKILL_FILE_NAME:
                caveats += rules_block.list_size_warnings(new_text, self.get_relative_path(path))
        if has_managed_override and not self.override_path.exists():
            caveats.append(
                f"Codex reads {self.override_path.name} instead of {self.shadowed_path.name}, so it holds a copy. "
                f"After you change {self.shadowed_path.name}, run `agent-kit rules --apply`."
            )
        return list(dict.fromkeys(caveats + self.warnings))

    # Where a candidate belongs

    def get_rule_files(self, *, local: bool) -> list[Path]:
        return self._local_files if local else self._shared_files

    def _select_shared_file(self, host: Host) -> Path:
        """Return the tracked instruction file of `host`. For a managed override, that is the file it copies."""
        path = host.select_instruction_file(self.checkout)
        if path == self.override_path and codex_override.is_managed_override(self.read_file(path)):
            return self.shadowed_path
        return path

    @cached_property
    def _shared_files(self) -> list[Path]:
        """A single file if every host loads it, otherwise one file for each host."""
        paths = _deduplicate_paths(self._select_shared_file(host) for host in self.hosts)
        if len(paths) <= 1:
            return paths
        loaded_paths_by_host = [
            {self._select_shared_file(host).resolve(), *host.list_loaded_files(self.checkout)} for host in self.hosts
        ]
        for path in paths:
            if all(path.resolve() in loaded_paths for loaded_paths in loaded_paths_by_host):
                return [path]
        return paths

    @cached_property
    def _local_files(self) -> list[Path]:
        return _deduplicate_paths(host.select_instruction_file(self.checkout, local=True) for host in self.hosts)

    @cached_property
    def _skill_directories(self) -> list[Path]:
        return _deduplicate_paths(host.get_skills_directory(self.checkout) for host in self.hosts)

    def _list_target_paths(self, candidate: Candidate, text: str, *, local: bool) -> list[Path]:
        """Return the files in which `candidate` belongs when it is approved as `text`."""
        if not self.hosts:
            raise KitError("agent-kit is uninstalled here. Run `agent-kit init`.")
        if candidate.kind == "skill":
            skill_name = get_skill_name(candidate, text)
            return [directory / skill_name / SKILL_FILE_NAME for directory in self._skill_directories]
        if candidate.kind == "rule":
            return self.get_rule_files(local=local)
        if target_path := identity_edits.get_target_path(candidate):
            return [self.checkout / target_path]
        if not candidate.metadata.replaces:
            return self._shared_files
        passages = [passage for passage in (candidate.metadata.replaces, text) if passage]
        matching_paths = [
            path
            for path in self._shared_files
            if any(identity_edits.contains_passage(passage, self.read_file(path)) for passage in passages)
        ]
        return matching_paths or self._shared_files

    def _is_read_by_host(self, path: Path, host: Host) -> bool:
        if path.name == SKILL_FILE_NAME:
            return path.parent.parent.resolve() == host.get_skills_directory(self.checkout).resolve()
        host_paths = (host.select_instruction_file(self.checkout, local=local) for local in (False, True))
        return path in host_paths or path.resolve() in host.list_loaded_files(self.checkout)

    # What is installed

    @cached_property
    def _existing_rule_files(self) -> list[Path]:
        """All files to which this machine or another may have added a rule."""
        paths = [*self._shared_files, *self._local_files, *(self.checkout / name for name in _RULE_FILE_NAMES)]
        return _deduplicate_paths(path for path in paths if path.is_file())

    def scan_installed_copies(self) -> Iterator[InstalledCopy]:
        """Yield the rules and skills that carry an id, whether or not memory has a record of them."""
        for path in self._existing_rule_files:
            text = self.read_file(path) or ""
            is_local = path in self._local_files and path not in self._shared_files
            for candidate_id in rules_block.list_rule_ids(text):
                yield InstalledCopy(
                    candidate_id, "rule", rules_block.read_rule(text, candidate_id) or "", path, is_local
                )
        for directory in self._skill_directories:
            for path in sorted(directory.glob(f"*/{SKILL_FILE_NAME}")):
                text = read_text_or_empty(path)
                if id_match := _SKILL_ID_PATTERN.search(text):
                    yield InstalledCopy(id_match[1], "skill", split_other_fields(text)[0].strip(), path, is_local=False)

    def list_current_texts(self, candidate: Candidate) -> list[str]:
        """Return the distinct installed texts of `candidate`, except those of its earlier approvals."""
        paths = [path for path in self._list_installed_paths(candidate) if self._is_current(path, candidate)]
        return list(dict.fromkeys(self._get_installed_text(path, candidate) or "" for path in paths))

    def _list_installed_paths(self, candidate: Candidate) -> list[Path]:
        """Return the files that contain any approved version of `candidate`."""
        if candidate.kind == "rule":
            paths = self._existing_rule_files
        else:
            paths = [
                *self._list_target_paths(candidate, approval.text, local=approval.local)
                for approval in candidate.approvals
            ]
        return [path for path in dict.fromkeys(paths) if self._get_installed_text(path, candidate) is not None]

    def _get_installed_text(self, path: Path, candidate: Candidate) -> str | None:
        """Return the text of `candidate` in `path`, including hand edits, or None if it is not there."""
        text = self.read_file(path) or ""
        if candidate.kind == "identity":
            for approval in reversed(candidate.approvals):
                passage = sanitize_instruction(approval.text)
                if identity_edits.is_edit_applied(candidate, passage, text):
                    return passage
            return None
        if candidate.kind == "rule":
            rule = rules_block.read_rule(text, candidate.id)
            return rule and deny_commands.remove_lines(rule)
        id_match = _SKILL_ID_PATTERN.search(text)
        if not id_match or id_match[1] != candidate.id:
            return None
        return split_other_fields(text.removeprefix("\ufeff").replace("\r\n", "\n"))[0].strip()

    def _is_current(self, path: Path, candidate: Candidate) -> bool:
        """Return whether `path` has the latest approved text or a hand edit, as opposed to an earlier approval."""
        installed_text = self._get_installed_text(path, candidate)
        if installed_text is None:
            return False
        *earlier_keys, latest_key = (compute_wording_key(approval.text) for approval in candidate.approvals)
        installed_key = compute_wording_key(installed_text)
        return installed_key == latest_key or installed_key not in earlier_keys

    # Edits to a single file

    def _add_to_file(self, path: Path, candidate: Candidate, text: str) -> None:
        old_text = self.read_file(path)
        file_name = self.get_relative_path(path)
        if candidate.kind == "identity":
            old_passage = candidate.metadata.replaces or ""
            self.stage_file(path, identity_edits.replace_passage(old_text, old_passage, text, file_name))
        elif candidate.kind == "rule":
            old_rule = rules_block.read_rule(old_text or "", candidate.id)
            self._stage_rule(path, candidate, text, deny_commands.parse_lines(old_rule or ""))
        elif self._belongs_to_other_skill(path, candidate):
            draft_name = self.get_relative_path(self.project.memory_directory / candidate.draft_path)
            raise KitError(f"{self.get_relative_path(path.parent)} is another skill. Change `name` in {draft_name}.")
        else:
            _, other_fields = split_other_fields((old_text or "").replace("\r\n", "\n"))  # added by hand
            self.stage_file(path, text.replace("\n---", f"\n{other_fields}---", 1) + "\n")

    def _stage_rule(self, path: Path, candidate: Candidate, text: str, commands: list[str]) -> None:
        old_text = self.read_file(path)
        if old_text is None and path == self.override_path:
            old_text = codex_override.EMPTY_OVERRIDE
        rule = text + markdown.escape_imports(deny_commands.format_lines(commands))
        self.stage_file(path, rules_block.add_rule(old_text, candidate.id, rule, self.get_relative_path(path)))

    def _belongs_to_other_skill(self, path: Path, candidate: Candidate) -> bool:
        if self._get_installed_text(path, candidate):
            return False
        if self.read_file(path) is not None or path.is_symlink():
            return True
        is_staged_for_deletion = self._original_texts[path] is not None
        # Files that the user added to a skill outlive its retirement, and must not block a new approval.
        earlier_names = {get_skill_name(candidate, approval.text) for approval in candidate.approvals}
        if is_staged_for_deletion or path.parent.name in earlier_names:
            return False
        return any(path.parent.glob("*"))

    def _remove_from_file(self, path: Path, candidate: Candidate) -> None:
        text = self.read_file(path) or ""
        file_name = self.get_relative_path(path)
        if candidate.kind == "identity":
            installed_passage = self._get_installed_text(path, candidate) or ""
            original_passage = candidate.metadata.replaces or ""
            self.stage_file(path, identity_edits.replace_passage(text, installed_passage, original_passage, file_name))
        elif candidate.kind == "rule":
            self.stage_file(path, rules_block.remove_rule(text, candidate.id, file_name))
        else:
            self.stage_file(path, None)

    def _render_override(self) -> str | None:
        """Return the override file's text, with a current copy of the shadowed file if agent-kit manages it."""
        text = self.read_file(self.override_path)
        if text is None or not codex_override.is_managed_override(text):
            return text
        shadowed_text = self.read_file(self.shadowed_path)
        shadowed_real_path = self.shadowed_path.resolve()
        for change in self.list_changes():
            if change.path.resolve() == shadowed_real_path:  # it may be staged under a symlink's name
                return codex_override.refresh_override(text, change.new_text)
        return codex_override.refresh_override(text, shadowed_text)

    def _refresh_override(self) -> None:
        if any(host.local_file_hides_shared_file for host in self.hosts):
            self.stage_file(self.override_path, self._render_override())


def _is_applied(change_set: ChangeSet, candidates: CandidatesById, candidate: Candidate) -> bool:
    """Return whether the checkout matches the latest decision on `candidate`."""
    if candidate.state != "adopted":
        is_installed = change_set.is_installed(candidate, everywhere=False)
        return not is_installed and change_set.denied_commands.is_installed(candidate.id, [])
    return (
        change_set.is_installed(candidate, everywhere=True)
        and change_set.has_precedence(candidate, precedence.render_lines(candidates, candidate))
        and change_set.has_denied_commands(candidate, candidate.deny_commands)
    )


def find_unapplied_candidates(project: Project, candidates: CandidatesById) -> list[Candidate]:
    """Return the approved candidates that the checkout lacks, and the retired or rejected ones that it still has."""
    change_set = ChangeSet(project)
    unapplied = []
    for candidate in candidates.values():
        if not candidate.approvals or candidate.kind == "fact":
            continue
        with suppress(KitError, OSError):
            if not _is_applied(change_set, candidates, candidate):
                unapplied.append(candidate)
    return unapplied
