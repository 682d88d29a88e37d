"""Edit an identity file: replace one passage with another, or append one."""

from pathlib import Path

from agent_kit.hosts.instruction_files import MARKDOWN_FILE_NAMES
from agent_kit.learning.candidates.models import Candidate
from agent_kit.learning.candidates.sanitize import count_imports, sanitize_instruction
from agent_kit.learning.install.rules_block import detect_newline
from agent_kit.util.errors import KitError


def get_target_path(candidate: Candidate) -> Path | None:
    """Return the validated file that `candidate` names, relative to the checkout, or None if it names none."""
    if candidate.metadata.target is None:
        return None
    path = Path(candidate.metadata.target)
    is_outside_working_tree = path.is_absolute() or any(part.lower() in ("..", ".git") for part in path.parts)
    if is_outside_working_tree or path.name not in MARKDOWN_FILE_NAMES:
        raise KitError(f"{candidate.id} would change {path}, which only the user edits. Do that by hand, or reject it.")
    return path


def contains_passage(passage: str, text: str | None) -> bool:
    return passage in (text or "").replace("\r\n", "\n")


def is_edit_applied(candidate: Candidate, new_passage: str, text: str) -> bool:
    """Return whether `new_passage` has replaced the passage that `candidate` names in `text`."""
    old_passage = candidate.metadata.replaces
    if old_passage and new_passage in old_passage and contains_passage(old_passage, text):
        return False  # `new_passage` matches only as a substring of the old one
    return contains_passage(new_passage, text)


def _may_create_import(old_text: str, new_text: str, old_passage: str, new_passage: str) -> bool:
    """Return whether the replacement could turn an `@` outside the passage into an import."""
    expected_count = count_imports(old_text) + count_imports(new_passage) - count_imports(old_passage)
    changes_code_spans = old_passage.count("`") % 2 != new_passage.count("`") % 2
    return changes_code_spans or count_imports(new_text) > expected_count


def replace_passage(text: str | None, old_passage: str, new_passage: str, file_name: str) -> str | None:
    """Return `text` with `new_passage` in place of `old_passage`, or appended if `old_passage` is empty.

    Swapping the passages reverts the edit. None, as `text` or as the result, means that the file does not exist.
    """
    # `old_passage` is checked too, because retiring the change writes it back unsanitized.
    if any(passage.split() != sanitize_instruction(passage).split() for passage in (old_passage, new_passage)):
        raise KitError(f"That passage of {file_name} contains an import, a comment or hidden text. Change it by hand.")
    newline = detect_newline(text or "")
    old_passage = old_passage.replace("\n", newline)
    new_passage = new_passage.replace("\n", newline)
    if not old_passage:
        prefix = "" if text is None else text + newline
        return prefix + new_passage + newline
    if text is None or text.count(old_passage) != 1:
        raise KitError(f"The passage to change is not in {file_name} exactly once. Change it by hand.")
    if not new_passage and text == old_passage + newline:
        return None
    appended_passage = newline + old_passage + newline
    if not new_passage and appended_passage in text:
        new_text = text.replace(appended_passage, "")
    else:
        new_text = text.replace(old_passage, new_passage)
    if _may_create_import(text, new_text, old_passage, new_passage):
        raise KitError(f"The change could turn the text around it in {file_name} into an import. Make it by hand.")
    return new_text
