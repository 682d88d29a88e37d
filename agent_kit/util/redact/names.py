"""Locate the names that introduce secrets, such as `DB_PASSWORD`, `api key` and `パスワード`."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from agent_kit.util.redact.values import Rating

# The lookaheads skip `author` and `session`, which are keys of every entry.
_ASCII_KEYWORD = rb"""(?x) pass | pw | psk | pin | pat(?![cht]) | secret | sig | sess(?=(?:ion)?id) | salt | pepper
    | token | key | login | cred | cookie | code(?<=[yp][ ]code) | auth(?!or") | mnemonic | phrase"""
_JAPANESE_KEYWORD = r"""(?x) パス(?:ワード|フレーズ|コード|ワ)? | ぱすわーど | ﾊﾟｽﾜｰﾄﾞ | ＰＷ | 暗証番号 | 合言葉
    | シークレット | トークン | キー | 鍵 | 認証情報 | 認証コード"""
_MAX_AFFIX_LENGTH = 40
AMBIGUOUS_WORDS = ("pass", "Pass", "PASS", "pin", "Pin", "パス")  # more often a verb, a test result or a path

# These match the name in lowercase words: `dbPassword` and `DB_PASSWORD` are both `db password`.
_PASSWORD = r"""(?x) pass\ ?(?:word|wd|phrase|code)\b | (?:\b|db|smtp|mail|admin|user|ssh|require|store|key|root
    |bind|wifi|ftp|sql|proxy|vnc|login|master|auth|ldap|redis)
    (?:pass|pwd?)\b | \b(?:psk|pin|mnemonic|masterauth)\b | \b(?:seed|recovery)\ phrase
    | パス(?:ワード|フレーズ|コード|ワ)? | ぱすわーど | ﾊﾟｽﾜｰﾄﾞ | 暗証番号 | 合言葉 | ｐｗ"""
_CREDENTIAL = r"""(?x) (?:client|app|api|jwt|session|webhook|signing|consumer|shared|cookie|auth|totp)\ ?secret\b
    | (?:api|access|secret|private|signing|encryption|licen[cs]e|master|account|auth|subscription|shared
        |unseal|recovery|preshared|hmac|deploy|admin|app|application)\ ?key\b
    | (?:api|access|auth|refresh|bearer|bot|session|github|gh|npm|slack|vault|deploy|admin)\ ?token\b
    | (?:api\ ?|アクセス|シークレット|認証|ライセンス)(?:キー|トークン) | 秘密鍵 | シークレット"""
_AMBIGUOUS = r"""(?x) (?:secrets?|token|credentials?)\b | \b(?:creds?|auth|authorization|(?:recovery|backup)\ codes?)\b
    | トークン | 認証(?:情報|コード)"""
_GENERIC = r"keys?\b|\b(?:cookie|sig|signature|salt|pepper|pat|login|tokens)\b|sess(?:ion)?id\b|キー|鍵"
_NON_SECRET = r"""(?x)
      \b(?:public|pub|primary|foreign|cache|sort|partition|storage|idempotency
          |object|row|host|publishable|site|gpg|pgp)\ ?key
    | \b(?:next|page|continuation|max|eos|bos|pad|unk|mask|sep|cls|stop|cancellation|design)\ ?token
    | \b(?:first|second|one|single|render|tests?|by)\ ?pass$
    | 公開鍵 | 主キー | 外部キー | キャッシュキー"""
_METADATA_SUFFIX = r"""(?x) \b(?:ids?|name|file|path|dir|url|uri|endpoint|type|length|len|hash|policy|ref|arn|count|ttl
    |algorithm|alg|method|mode|provider|header|field|label|prefix|format|regex|pattern|fingerprint|version|user|username
    |expiry|at|size|encoder|hasher|address|domain|host|stdin|env|command|error|message|hint|placeholder)\b"""


class Name(NamedTuple):
    start: int
    end: int
    text: str
    kind: str
    min_rating: Rating  # the lowest rating that a secret under this name can have


def has_name(text: str) -> bool:
    return any(find_names(text))


def find_names(text: str) -> Iterator[Name]:
    """Yield each identifier in `text` that names a secret."""
    previous_end = 0
    for keyword_start, keyword_end in sorted(_find_keywords(text)):
        if keyword_end <= previous_end:
            continue
        before = text[max(0, keyword_start - _MAX_AFFIX_LENGTH) : keyword_start]
        start = keyword_start - _count_identifier_characters(before[::-1])
        end = keyword_end
        if text[keyword_start].isascii():
            end += _count_identifier_characters(text[end : end + _MAX_AFFIX_LENGTH])
        elif re.match("[ァ-ヶー]", text[end : end + 1]):  # part of a longer word, such as キーボード
            continue
        previous_end = end
        if text.startswith("--- PASS", max(0, start - 4)):  # the output of `go test`
            continue
        identifier = text[start:end]
        qualifier = re.match(r"[ .][A-Za-z]+|[ァ-ヶー一-龠]+|", text[max(0, start - 16) : start][::-1])
        if classification := _classify_name(qualifier[0][::-1] if qualifier else "", identifier):
            yield Name(start, end, identifier, *classification)


def _find_keywords(text: str) -> Iterator[tuple[int, int]]:
    for ascii_match in re.finditer(_ASCII_KEYWORD, text.encode("ascii", "replace").lower()):
        yield ascii_match.span()
    for match in () if text.isascii() else re.finditer(_JAPANESE_KEYWORD, text):
        yield match.span()


def _count_identifier_characters(text: str) -> int:
    match = re.match(r"(?a)[\w-]+", text)
    return match.end() if match else 0


def _split_words(text: str) -> str:
    return re.sub(r"[-_.\s\d]+|(?<=[a-z])(?=[A-Z])", " ", text).lower().strip()


@functools.lru_cache(maxsize=4096)
def _classify_name(qualifier: str, identifier: str) -> tuple[str, Rating] | None:
    """Return the kind and minimum rating of a secret under `identifier`. `qualifier` is the preceding word."""
    words = _split_words(identifier)
    phrase = _split_words(qualifier + identifier)
    if identifier in ("PWD", "OLDPWD") or re.search(_NON_SECRET, phrase):
        return None
    for pattern, min_rating in (
        (_PASSWORD, Rating.WORD),
        (_CREDENTIAL, Rating.WORD),
        (_AMBIGUOUS, Rating.PASSWORD),
        (_GENERIC, Rating.RANDOM),
    ):
        matches = [match for match in re.finditer(pattern, phrase) if match.end() > len(phrase) - len(words)]
        if not matches:
            continue
        suffix = phrase[matches[-1].end() :]
        if re.search(_METADATA_SUFFIX, suffix):
            return None
        if suffix or identifier in AMBIGUOUS_WORDS:
            min_rating = max(min_rating, Rating.NUMBERED_WORD)
        elif identifier.endswith(("_SECRET", "_TOKEN")):
            min_rating = Rating.WORD
        kind = "password" if pattern is _PASSWORD else _get_kind(phrase)
        return kind, min_rating
    return None


def _get_kind(phrase: str) -> str:
    if re.search("key|キー|鍵", phrase):
        return "key"
    return "token" if re.search("token|トークン", phrase) else "credential"
