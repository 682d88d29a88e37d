"""Secrets that follow or precede their name: in assignments, options, markup, tables and sentences."""

import re
from collections.abc import Iterator

from agent_kit.util.redact.names import AMBIGUOUS_WORDS, Name, find_names
from agent_kit.util.redact.spans import Span
from agent_kit.util.redact.values import Rating, is_hex_or_uuid, is_placeholder, rate_value

_MAX_DISTANCE = 100  # characters between a name and its value
_MAX_TABLE_ROWS = 200
_HEX_KEY_LENGTHS = (32, 48)  # not the length of a commit hash, a UUID or a SHA-256 checksum
# Visible ASCII except quotes and the backslash. A negated class that spans Unicode takes 6 ms to compile.
_BARE_CHARACTER = r"[!#-&(-\[\]-_a-~]"
_BARE_VALUE = rf"(?:(?![ %s]){_BARE_CHARACTER})++"
_SCHEME = r"(?i:(?:bearer|basic|token|bot|apikey|negotiate|ntlm)[ ]+)"
_QUOTED_VALUE = r"""(?ax)
      (?P<quote>\\?["'`]) (?![\s,;)}\]+]|\.\w+\()
      (?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n])){1,4096}+) (?P=quote)(?![\w\[])
    | [「『“] (?P<bracketed>[^\n「」『』“”]{1,200}+) [」』”]"""
_SEPARATOR = r"""(?x)
      (?:\\?["'])? (?: \s{0,40}+value | [ ]content ) [ ]?[:=][ ]?         # `name: NAME` and `value:`, in YAML or XML
    | \\?["'] , \s{0,40}+ \\?"?[vV]alue\\?"? :[ ]?                         # the same in JSON
    | \\?["'] ,[ ]? (?=\\?["'])                                            # define("NAME", "value")
    | "[ ]\{ [^{}]{0,200}? \bdefault [ ]{0,40}+ =[ ]                       # a Terraform variable
    | (?<=[A-Z]{2}) [ \t]{1,40}+ (?=")                                     # #define NAME "value"
    | ["']? > (?=[^<>\s]{1,200}</)                                         # <name>value</name>
    | [\\"'`*\]」]{0,4}+ [ \t　]{0,40}+ (?: :[ ]?(?:str|string|String)[ ]= | [:?]= | => | [:=：＝】] )
      (?:\*\*(?=[ ]))? [ \t　]{0,40}+ (?![=:>])"""
_COOKIES = r"""(?a)[\w.-]{1,200}=[\w%./+=:|~-]++(?:; ?[\w.-]++=[\w%./+=:|~-]*+)*+"""
_AUTH_PARAMETERS = r"""(?ax) (?:Digest|OAuth|AWS4-HMAC-SHA256) [ ]
    (?: \w++ = (?:\\?"[^"\n]*+"|[\w/;+=-]++) (?:,[ ]?(?=\w+=))? )++"""
_GROUPED_VALUE = r"(?a)[a-z]{4}(?:[ -][a-z]{4}){3}(?![\w-]| [a-z])|(?:[A-Z\d]{4,5}[ -]){2,7}[A-Z\d]{4,5}(?![\w-])"
_LINE_END = r"[ \t]*(?:\r?\n|\Z|\#)"

# These match the whole text between a name and a value.
_COPULA = r"""(?ix) [\s*`"']* (?: \([^()\n]*\)\s* )? (?: (?:for|of|on|to|in|at)\ [^\n,;]{1,50}? \ ?)??
    (?: (?:is|was|are|'s|be)(?:\ (?:now|still|just))?
      | (?:(?:is|was|has\ been)\ )?(?:set|changed|reset|updated|rotated)\ to
      | to | [:=：＝|→⇒—–] | -+>? | =>
      | (?:[（(][^\n（()）]*[)）])? (?: は[、,]? | 、 | が | を | も | として | には? | って ) )
    [\s:：*`"'「『“]*"""
_ADJACENT = r"""[ \t　*`"'「『“(（]*"""
_NEXT_LINE = r"""(?x) [^\n]{0,60} \n \s* (?:```\w*\s+)? [`"']?"""
_TOPIC_NOUN = r"""(?ix) \ (?:reset|policy|field|form|page|hash|manager|rotation|rule|length|strength|check|validation)
    | の?(?:ポリシー|欄|ハッシュ|管理|再設定|リセット|要件)"""
_SENTENCE_END = r"[.!?;] |。|\n|\\n"
_NON_SECRET_LABEL = r"""(?ix) (?: \b(?:commit|sha\d*|hash|digest|md5|etag|checksum|fingerprint|id|uuid|revision
    |version|branch|session|request|run|build|user|username|account
    |see|in|by|from|ticket|issue|named|called)
    | コミット | ハッシュ | ユーザー?名? | 指紋 | フィンガープリント | (?<![a-z])id )
    (?:\ is|は|が)? [\s:：=`"'(（「]* \Z"""
_VALUE_BEFORE_NAME = r"""(?ax) ([!\#-&(-_a-~]{6,}+) [`"'」]?
    (?: \ (?:is|as|for)\ (?:the|my|our|your|a)\ (?:[\w-]+\ ){0,2}
      | \ ?(?:<-|←)\ ?(?u:\w{1,20}\ ?)? | \ ?[がを](?u:[^\s、。をがは]{0,12}) ) \Z"""


def find_named_values(text: str) -> Iterator[Span]:
    covered_end = 0
    for name in find_names(text):
        if name.end <= covered_end:
            continue
        yield from _find_column_values(text, name)
        span = _match_assignment(text, name) or _match_following_value(text, name)
        if span:
            covered_end = span.end
            yield span
        elif span := _match_preceding_value(text, name):
            yield span


def get_secret_kind(key: str, value: str) -> str | None:
    """Return the kind of secret if the string `value` is one under the JSON key `key`."""
    key = key[-_MAX_DISTANCE:]
    for name in find_names(key):
        if name.end == len(key) and _is_secret_literal(name, value):
            return name.kind
    return None


def _is_secret_literal(name: Name, value: str) -> bool:
    if name.text.lower().endswith("cookie") and re.match(_COOKIES, value):
        return True
    credential = re.sub(f"^{_SCHEME}", "", value)
    if name.text.lower().endswith("authorization") and (credential != value or re.match(_AUTH_PARAMETERS, value)):
        return rate_value(credential, is_quoted=True) > Rating.ORDINARY or bool(re.match(_AUTH_PARAMETERS, value))
    return rate_value(credential, is_quoted=True) >= name.min_rating


def _match_assignment(text: str, name: Name) -> Span | None:
    """Match the value that a separator, or the space after an option, assigns to `name`."""
    is_option = name.text.startswith("-")
    separator = re.compile(_SEPARATOR).match(text, name.end)
    if not separator and is_option:
        separator = re.compile(r" (?!-)").match(text, name.end)
    if not separator:
        return None
    start = separator.end()
    if quoted := re.compile(_QUOTED_VALUE).match(text, start):
        group = "quoted" if quoted["quoted"] else "bracketed"
        is_command = quoted["quote"] == "`" and " " in quoted[group]
        is_secret = not is_command and _is_secret_literal(name, quoted[group])
        return Span(*quoted.span(group), name.kind) if is_secret else None
    if name.text.lower().endswith(("cookie", "authorization")):
        return _match_header(text, name, start)
    grouped = re.compile(_GROUPED_VALUE).match(text, start)
    if grouped and name.min_rating == Rating.WORD and rate_value(grouped[0]) > Rating.ORDINARY:
        return Span(*grouped.span(), name.kind)
    delimiters = _get_delimiters(text, name, separator[0])
    value = _read_bare_value(text, start, delimiters)
    rating = rate_value(value)
    if rating <= Rating.WORD:
        is_secret = _is_secret_word(text, name, start, value, rating)
    else:
        is_secret = rating >= name.min_rating or (rating == Rating.PASSWORD and name.text.endswith("_KEY"))
    return _create_span(text, start, name, delimiters) if is_secret else None


def _match_header(text: str, name: Name, start: int) -> Span | None:
    pattern = _COOKIES if name.text.lower().endswith("cookie") else _AUTH_PARAMETERS
    if pairs := re.compile(pattern).match(text, start):
        is_example = re.fullmatch(r"\w+=(?:value|[a-z_]+\.\w+)|(?:SameSite|Path|Max-Age)=.*", pairs[0])
        return None if is_example else Span(*pairs.span(), name.kind)
    if scheme := re.compile(_SCHEME).match(text, start):
        start = scheme.end()
    min_rating = Rating.NUMBERED_WORD if scheme else name.min_rating
    return _create_span(text, start, name) if rate_value(_read_bare_value(text, start)) >= min_rating else None


def _is_secret_word(text: str, name: Name, start: int, value: str, rating: Rating) -> bool:
    """Whether the syntax shows that the unquoted `value` is a literal, and not a variable or part of a sentence."""
    if name.min_rating > Rating.WORD or len(value) < 4:
        return False
    separator = text[name.end : start]
    is_password = name.kind == "password"
    if separator == "=" and name.text.isupper() and is_password and value in ("secret", "password"):
        return True
    if rating == Rating.ORDINARY:
        return False
    following = text[start + len(value) : start + len(value) + 20]
    if value.isdigit():
        return (is_password or len(value) > 8) and not re.match(r" ?(?:[a-z]|[文桁回日件年個])", following)
    if not is_password and len(value) < 8:
        return False
    if separator == "=":
        return name.text.isupper() or not following.startswith((",", ")"))
    if not is_password:
        return name.text.isupper() and bool(re.search(r"\d{3}", value))
    if name.text.startswith("-") or separator.endswith(">"):
        return separator != " " or not re.match(r" [a-z]+ [a-z]+ ", following)
    if not name.text.isascii():
        return value.islower() and bool(re.match(f"です|{_LINE_END}", following))
    is_config_key = not name.text.istitle() and re.search(r"(?:^|\n)[ \t-]*[\w.]*\Z", _get_preceding_text(text, name))
    is_passphrase = value.count("-") >= 2
    is_variable = "=" in separator and not value.isalpha()
    return bool((is_config_key or is_passphrase) and not is_variable and re.match(_LINE_END, following))


def _match_following_value(text: str, name: Name) -> Span | None:
    """Match a value later in the sentence of `name`, or alone on the next line."""
    window = text[name.end : name.end + _MAX_DISTANCE]
    for token in re.finditer(rf"(?![(|:=*]){_BARE_CHARACTER}{{4,}}", window):
        gap = window[: token.start()]
        if gap.count("\n") > 3:
            break
        start = name.end + token.start()
        is_plain = len(token[0]) < 16 and re.fullmatch(r"[A-Za-z_.,:/()-]+", token[0])
        if is_plain and (name.kind != "password" or "\n" in gap):
            continue
        quoted = re.compile(_QUOTED_VALUE).match(text, start - 1)
        if quoted and quoted["quote"] != "`" and _is_linked(gap) and name.kind == "password":
            group = "quoted" if quoted["quoted"] else "bracketed"
            return Span(*quoted.span(group), name.kind) if _is_secret_literal(name, quoted[group]) else None
        value = _read_bare_value(text, start)
        if _is_value_of_name(name, gap, value, text[start + len(value) : start + len(value) + 20]):
            return _create_span(text, start, name)
    return None


def _is_value_of_name(name: Name, gap: str, value: str, following: str) -> bool:
    """Whether `value` is secret, given the `gap` after `name`. A weaker link between them needs a higher rating."""
    if (not gap and name.text.isascii()) or re.match(r"[\w-]+=[^=]", value):
        return False
    rating = rate_value(value)
    if rating == Rating.ORDINARY or re.search(_NON_SECRET_LABEL, gap):
        return False
    if rating == Rating.WORD:
        return _is_secret_following_word(name, gap, value, following)
    if re.search(_SENTENCE_END, gap) and not _is_linked(gap):
        return _is_secret_after_sentence(name, gap, value, following)
    if rating == Rating.RANDOM:
        return _is_secret_random_value(name, gap, value)
    return rating >= name.min_rating and _is_secret_password_like_value(name, gap, value)


def _is_secret_following_word(name: Name, gap: str, value: str, following: str) -> bool:
    """Whether a plain word or number is secret. Only a password can be one."""
    if name.kind != "password" or name.min_rating != Rating.WORD:
        return False
    ends_statement = re.search(r"(?: is|は|[→⇒]|[-=]>) ?`?\Z", gap) and re.match(
        rf"`?(?:[.,](?: |$)| ?(?:です|だよ|だ。|になります|にしました)|{_LINE_END})", following
    )
    is_literal = bool(ends_statement and re.fullmatch(r"[a-z]{6,}|[a-z]+(?:-[a-z\d]+){2,}", value))
    is_number = value.isdigit() and not re.match(r" ?(?:[a-z]{4}|[文桁回日件年個])", following)
    if is_number and name.text.lower() in ("pin", "passcode", "暗証番号") and gap.isspace():
        return True
    return _is_linked(gap) and (is_literal or is_number)


def _is_secret_after_sentence(name: Name, gap: str, value: str, following: str) -> bool:
    """Whether `value` is secret although the sentence that contains `name` ends in `gap`."""
    is_random = rate_value(value) == Rating.RANDOM
    is_same_line = not re.search(r"\n|\\n", gap)
    if is_same_line and is_random and name.min_rating < Rating.RANDOM:
        return not is_hex_or_uuid(value)
    is_alone = re.fullmatch(_NEXT_LINE, gap) and re.match(f"[`\"']?{_LINE_END}", following)
    return bool(is_alone) and (is_random or name.kind == "password")


def _is_secret_random_value(name: Name, gap: str, value: str) -> bool:
    """Whether a random `value` is secret. One that may be a hash or an ID needs more context."""
    needs_context = is_hex_or_uuid(value) or name.min_rating == Rating.RANDOM
    if not needs_context or _is_linked(gap) or _is_adjacent(gap):
        return True
    has_key_length = len(value) in _HEX_KEY_LENGTHS
    if name.min_rating < Rating.RANDOM:
        return _has_label(gap) or has_key_length
    return _has_label(gap) and has_key_length and name.kind == "key"


def _is_secret_password_like_value(name: Name, gap: str, value: str) -> bool:
    """Whether a `value` that is rated above a word and below random is secret."""
    is_linked = _is_linked(gap)
    if re.match(_TOPIC_NOUN, gap) and not is_linked:
        return False
    is_adjacent = _is_adjacent(gap)
    is_introduced = is_linked or is_adjacent or _has_label(gap)
    is_commit_id = bool(re.fullmatch(r"[\da-f]{7,12}", value))
    has_symbol_or_mixed_digits = bool(re.search(r"[A-Za-z\d][!@#$%^&*]|\d[A-Za-z]+\d|[a-z]\d[a-z]", value))
    if name.kind == "password" and name.text not in AMBIGUOUS_WORDS:
        return is_introduced or (has_symbol_or_mixed_digits and not is_commit_id)
    if is_commit_id:
        return False
    if name.kind == "password":
        return is_linked or (is_adjacent and (has_symbol_or_mixed_digits or not name.text.isascii()))
    return is_introduced and has_symbol_or_mixed_digits


def _is_adjacent(gap: str) -> bool:
    return bool(re.fullmatch(_ADJACENT, gap))


def _has_label(gap: str) -> bool:
    return bool(re.search(r"(?:[:：/→⇒—–]|[-=]>|\ -|は|\bis|\bit's)[\s`\"'「]*\Z", gap))


def _is_linked(gap: str) -> bool:
    return "\n" not in gap and bool(re.fullmatch(_COPULA, gap))


def _find_column_values(text: str, name: Name) -> Iterator[Span]:
    """Match the cells under `name`, if it is a column header of a Markdown table."""
    header_end = re.compile(r" ?\|[^\n]{0,200}\n\|[ :|-]{3,400}\r?\n").match(text, name.end)
    if not header_end:
        return
    column_index = _get_preceding_text(text, name).rpartition("\n")[2].count("|")
    row_pattern = re.compile(rf"(?:\|[^|\n]*+){{{max(column_index - 1, 0)}}}\|[ `]*+([^|\s`]*+)[^\n]*+\n?")
    position = header_end.end()
    for _ in range(_MAX_TABLE_ROWS):
        if not (row := row_pattern.match(text, position)):
            return
        if rate_value(row[1]) >= max(name.min_rating, Rating.NUMBERED_WORD):
            yield Span(*row.span(1), name.kind)
        position = row.end()


def _match_preceding_value(text: str, name: Name) -> Span | None:
    """Match `VALUE is the password`, `VALUE <- API key` and `VALUE がパスワード`."""
    preceding = _get_preceding_text(text, name)
    if not re.search(r" (?:is|as|for|<-) |[がを←]", preceding):
        return None
    match = re.search(_VALUE_BEFORE_NAME, preceding)
    if not match or re.search(_NON_SECRET_LABEL, preceding[: match.start()]):
        return None
    if rate_value(match[1]) < (Rating.NUMBERED_WORD if name.kind == "password" else Rating.RANDOM):
        return None
    offset = name.start - len(preceding)
    return Span(offset + match.start(1), offset + match.end(1), name.kind)


def _get_preceding_text(text: str, name: Name) -> str:
    return text[max(0, name.start - _MAX_DISTANCE) : name.start]


def _get_delimiters(text: str, name: Name, separator: str) -> str:
    """Return the characters that end a value in a query string, a connection string or an XML element."""
    if separator.endswith(">") and not separator.endswith("=>"):
        return "<"
    return {"?": "&", "&": "&", ";": ";"}.get(text[name.start - 1 : name.start], "")


def _read_bare_value(text: str, start: int, delimiters: str = "", max_length: int = 200) -> str:
    """Return the unquoted value at `start`, without the punctuation of the surrounding sentence."""
    match = re.compile(_BARE_VALUE % delimiters).match(text, start, start + max_length)
    value = match[0] if match else ""
    return value if is_placeholder(value) else value.rstrip(".,;:)]}|*")


def _create_span(text: str, start: int, name: Name, delimiters: str = "") -> Span:
    return Span(start, start + len(_read_bare_value(text, start, delimiters, len(text))), name.kind)
