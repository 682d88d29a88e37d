"""Separate the typed text of a prompt from what a host, an editor or the clipboard added to it."""

import re
from collections.abc import Iterable, Iterator

from agent_kit.hosts.transcript_records import compute_turn_id
from agent_kit.hosts.turns import PASTE_TOOL, Speaker, Turn

# Hosts write these messages with the user role, and older versions mark them in no other way.
_HOST_MESSAGE = re.compile(
    r"""<(?: local-command-|command-|bash-|[\w-]{1,30}[-_](?:notification|hook|message)[ >]|tick>|skill>|hook_prompt
           | environment_context|user_(?:instructions|action|shell_command)|turn_aborted|codex_internal_context )
    | \[(?: Request\ interrupted|Request\ cancelled|SYSTEM\ NOTIFICATION|[Cc]ross-session\ |Image:\ |Image\ source: )
    | Caveat:\ The\ messages\ below | This\ session\ is\ being\ continued\ from | Base\ directory\ for\ this\ skill:
    | Operation\ stopped\ by\ hook | \w{1,30}\ (?:hook\ feedback|operation\ blocked\ by\ hook):
    | Unknown\ (?:slash\ command|skill|command):\ \S+\s*$ | Continue\ from\ where\ you\ left\ off\.\s*$
    | Another\ Claude\ session\ sent\ a\ message | The\ coordinator\ sent\ a\ message
    | Implement\ the\ following\ plan:\n\n\# | PLEASE\ IMPLEMENT\ THIS\ PLAN: | Implement\ the\ plan\.\s*$
    | A\ previous\ agent\ produced\ the\ plan\ below | Another\ language\ model\ started\ to\ solve
    | \#\ AGENTS\.md\ instructions | Generate\ a\ file\ named\ AGENTS\.md\ that\ serves""",
    re.VERBOSE,
)
_SCHEDULED_PROMPT = re.compile(r"<(?:scheduled-task|heartbeat)[ >]|Automation: .*\nAutomation ID: ")
_INSERTED_TAG = re.compile(r"<(pasted_content|system[-_](?:reminder|instruction)|ide_[a-z_]{1,30})( [^<>\n]{0,200})?>")
_WRAPPER_TAG = re.compile(r"\s*<([a-z]+[-_][\w-]+)(?: [^<>\n]{0,500})?>")


def parse_prompt(
    message_key: str, speaker: Speaker, blocks: Iterable[str], timestamp: str, skill: str = ""
) -> Iterator[Turn]:
    """Yield a turn for the typed text in one message's `blocks`, if there is any, then one for each pasted block."""
    typed_texts = []
    pasted_texts = []
    for block in map(str.strip, blocks):
        if _HOST_MESSAGE.match(block):
            continue
        typed_text, pastes = _remove_inserted_elements(block)
        pasted_texts += pastes
        if _SCHEDULED_PROMPT.match(typed_text):
            speaker = "scheduler"
        else:
            typed_text = _remove_host_text(typed_text)
        if typed_text:
            typed_texts.append(typed_text)

    text = "\n".join(typed_texts)
    if skill and not text:
        text = f"/{skill}"
    if text:
        yield Turn(compute_turn_id(message_key, text), speaker, text, timestamp, skill=skill)
    for index, pasted_text in enumerate(pasted_texts):
        yield Turn(compute_turn_id(message_key, "paste", str(index)), "tool", pasted_text, timestamp, tool=PASTE_TOOL)


def get_element_text(text: str, tag_name: str) -> str:
    """Return the text between the first `<tag_name>` and the last `</tag_name>`."""
    after_opening_tag = text.partition(f"<{tag_name}>")[2]
    return after_opening_tag.rpartition(f"</{tag_name}>")[0].strip()


def _remove_inserted_elements(text: str) -> tuple[str, list[str]]:
    """Return `text` without reminders, editor context and pasted blocks, and the pasted blocks."""
    segments = []
    pasted_texts = []
    offset = 0
    while tag := _INSERTED_TAG.search(text, offset):
        is_inline_code = tag.start() > offset and text[tag.start() - 1] == "`"
        if is_inline_code:
            segments.append(text[offset : tag.end()])
            offset = tag.end()
            continue
        is_paste = tag[1] == "pasted_content"
        # A paste's closing tag repeats its id attribute, so that the pasted text cannot close it.
        closing_tag = f"</{tag[1]}{tag[2] or ''}>" if is_paste else f"</{tag[1]}>"
        content_end = text.find(closing_tag, tag.end())
        if content_end < 0:
            content_end = len(text)
        segments.append(text[offset : tag.start()])
        if is_paste:
            pasted_texts.append(text[tag.end() : content_end].strip("\n"))
        offset = content_end + len(closing_tag)
    segments.append(text[offset:])
    return "".join(segments).strip(), pasted_texts


def _remove_host_text(text: str) -> str:
    """Return `text` without leading wrapper elements, or an empty string if the host wrote all of it."""
    if _HOST_MESSAGE.match(text):
        return ""
    text = _remove_leading_wrappers(text)
    return "" if _HOST_MESSAGE.match(text) else text


def _remove_leading_wrappers(text: str) -> str:
    """Remove leading elements named like `<some-context>`, which is how hosts add new kinds of context."""
    offset = 0
    while tag := _WRAPPER_TAG.match(text, offset):
        closing_tag = f"</{tag[1]}>"
        content_end = text.find(closing_tag, tag.end())
        if content_end < 0:
            break
        offset = content_end + len(closing_tag)
    return text[offset:].strip()
