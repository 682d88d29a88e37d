"""Rendering stored Markdown as HTML that has no raw HTML, loads nothing, and links only to web and mail addresses."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup, escape

from agent_kit.util.text import escape_control_characters

type Highlighter = Callable[[str], Markup]  # escapes a text, and wraps parts of it in <mark>
type LinkResolver = Callable[[str], str | None]  # maps a relative link to a URL, or to None to disable the link

MAX_MARKDOWN_LENGTH = 100_000  # a longer text is shown as plain text, because parsing it takes too long
_MAX_NESTING_LEVEL = 20  # a deeper text is shown as plain text, because the parser drops what is past its own limit
_HEADING_LEVEL_OFFSET = 2  # <h1> and <h2> belong to the page
_MAX_HEADING_LEVEL = 6
_EXTERNAL_LINK_PATTERN = re.compile(r"https?://|mailto:", re.IGNORECASE)
_LITERAL_DELIMITER_PATTERN = re.compile(r"(?a)__|\*\.\w|\*\*?/|(?<=/)\*(?!\*)")  # an identifier or a glob
_FRONT_MATTER_PATTERN = re.compile(r"\A---\n([\w-]+:.*\n(?:[^`\n].*\n){0,50}?)---$", re.MULTILINE)


def render_markdown(text: str, highlight: Highlighter = escape, resolve_link: LinkResolver | None = None) -> Markup:
    """Return `text` as HTML blocks. Without `resolve_link`, a relative link is shown as its label."""
    text = replace_unprintable_characters(text)
    tokens = _parse_blocks(text)
    if tokens is None:
        return Markup('<p class="text">{}</p>').format(highlight(text))
    for token in _walk_tokens(tokens):
        _restrict_token(token, resolve_link)
    html = _parser.renderer.render(tokens, _parser.options, {"highlight": highlight})
    return Markup(replace_unprintable_characters(html))  # a character reference such as `&#x202e;` is decoded by now


def strip_markdown(text: str) -> str:
    """Return the text that `render_markdown` displays, without formatting, for a title or a one-line preview."""
    tokens = _parse_blocks(replace_unprintable_characters(text))
    if tokens is None:
        return text
    parts = []
    for token in _walk_tokens(tokens):
        if token.block or token.tag == "br":
            parts.append(" ")
        if not token.children:
            parts.append(token.content)
    return " ".join("".join(parts).split())


def replace_unprintable_characters(text: str) -> str:
    """Make control characters visible, and replace the two other characters that XML cannot encode."""
    return re.sub("[\ufffe\uffff]", "\ufffd", escape_control_characters(text))


def _parse_blocks(text: str) -> list[Token] | None:
    """Return the block tokens of `text`, or None if it is past a limit. YAML front matter becomes a code block."""
    if len(text) > MAX_MARKDOWN_LENGTH:
        return None
    tokens = _parser.parse(_FRONT_MATTER_PATTERN.sub(r"```\n\1```", text))
    return tokens if all(token.level <= _MAX_NESTING_LEVEL for token in tokens) else None


def _walk_tokens(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from _walk_tokens(token.children or ())


def _restrict_token(token: Token, resolve_link: LinkResolver | None) -> None:
    """Change `token` so that it fits the page's outline and its Content Security Policy."""
    if token.type in ("heading_open", "heading_close"):
        token.tag = f"h{min(int(token.tag[1:]) + _HEADING_LEVEL_OFFSET, _MAX_HEADING_LEVEL)}"
    elif token.type == "image":
        token.type = "text"
        token.content = f"[image: {token.content or 'untitled'}, {token.attrs['src']}]"
    elif token.type == "link_open":
        target = str(token.attrs["href"])
        if _EXTERNAL_LINK_PATTERN.match(target):
            token.attrs = {"href": target, "rel": "noreferrer"}
        elif resolve_link and (url := resolve_link(target)):
            token.attrs = {"href": url}
        else:
            token.attrs = {"title": target}
    elif style := token.attrs.pop("style", None):  # the alignment of a table cell
        token.attrs["class"] = str(style).replace("text-align:", "align-")


def _tokenize_emphasis(state: StateInline, silent: bool) -> bool:
    """Apply CommonMark's emphasis rule, except that `__init__.py` and globs stay text, and `**注意：**これ` is bold."""
    start = state.pos
    first_index = len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    previous_character = state.src[start - 1 : start].strip()
    next_character = state.src[state.pos : state.pos + 1].strip()
    widths = set(map(unicodedata.east_asian_width, previous_character + next_character))
    for delimiter in state.delimiters[first_index:]:
        if _LITERAL_DELIMITER_PATTERN.match(state.src, start):
            delimiter.open = False
            delimiter.close = False
        elif state.src.startswith("**", start) and widths & {"W", "F"}:
            delimiter.open = bool(next_character)
            delimiter.close = bool(previous_character)
    return True


def _render_text(
    _renderer: RendererHTML, tokens: Sequence[Token], index: int, _options: OptionsDict, env: EnvType
) -> str:
    """Render the content of a text or code token through the highlighter."""
    token = tokens[index]
    html = str(env["highlight"](token.content))
    if token.block:
        return f"<pre><code>{html}</code></pre>\n"
    return f"<code>{html}</code>" if token.type == "code_inline" else html


def _create_parser() -> MarkdownIt:
    # The time to parse nested brackets is proportional to `maxNesting`.
    options = {"html": False, "breaks": True, "maxNesting": _MAX_NESTING_LEVEL + 2}
    # A reference definition is not displayed, so that rule would hide lines such as `[todo]: migrate`.
    parser = MarkdownIt("js-default", options).disable("reference")
    parser.inline.ruler.at("emphasis", _tokenize_emphasis)
    for token_type in ("text", "code_inline", "code_block", "fence"):
        parser.add_render_rule(token_type, _render_text)
    parser.parse("*a*")  # compiles the rule caches, which is not thread-safe
    return parser


_parser = _create_parser()
