"""Secrets that their format identifies: provider keys, PEM blocks, credentials in URLs and bearer tokens."""

import re
from collections.abc import Iterator

from agent_kit.util.redact.spans import Span
from agent_kit.util.redact.values import is_placeholder

# `\b` does not match between a key and Japanese text, so the boundaries are ASCII.
_PROVIDER_KEY = r"""(?ax) (?: (?<![A-Za-z0-9]) | (?<=\\[bfnrt]) | (?<=%[0-9A-F]{2}) | (?<=[\[;\d]\dm) ) (?:
      sk-(?:ant|proj|svcacct|admin)-[\w-]{16}                                # Anthropic, OpenAI
    | sk-(?:[a-z0-9]{1,12}-){0,3}[A-Za-z0-9]{20}                             # OpenAI, OpenRouter, DeepSeek
    | (?:gh[pousr]|hf|gsk|npm|r8|sbp|do[por]_v1|shp(?:at|ca|pa|ss)|lin_api|ntn|whsec|sk|lsv2_(?:pt|sk))_[A-Za-z0-9]{20}
    | (?:xai|pplx|tvly|nvapi)-[A-Za-z0-9]{24} | (?:secret_|pul-|dapi)[A-Za-z0-9]{32}
    | (?:github_pat_|gl(?:pat|rt|dt|ptt)-|glsa_|dckr_pat_|sntry[su]_|sb_secret_|GOCSPX-|tskey-|hv[sb]\.)
      (?=[\w-]{0,40}[A-Z\d])[\w-]{20}
    | [sr]k_(?:live|test)_[A-Za-z0-9]{12}                                    # Stripe
    | (?:xox[abeprs]|xapp)-\d[\w-]{14}                                       # Slack
    | (?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])                               # AWS
    | AIza[\w-]{30} | ya29\.[\w.-]{20}(?:\.?[\w-])*                          # Google
    | pypi-Ag[\w-]{20} | ATATT[\w-]{20} | AGE-SECRET-KEY-1\w{20} | SK[0-9a-f]{32} | SG\.[\w-]{16,40}\.[\w-]{16}
    | (?<=\d{8}:)AA[\w-]{33}                                                 # Telegram
    | [MNO][\w-]{23,27}\.[\w-]{6}\.(?=[\w-]{0,26}\d)[\w-]{27}                # Discord
    | (?<![_-])eyJ[\w-]{8,}+(?:\.[\w-]*+){1,3}\.(?=[\w-]) | (?<![_-])eyJ[\w-]{8,}+\.eyJ  # JWT, JWE; a cut-off JWT
    ) [\w-]*"""
_KEY_CHARACTER_MASK = bytes(ord("k" if chr(byte).isalnum() or byte in b"_.-" else " ") for byte in range(256))
_MIN_RUN = b"k" * 20

_URL = r"""(?ax) ://(?:
      [\w.~%+@$-]*+ : (?!\d+[?\#,;]) ([\w.~%+@$!\#&*(),;=?^:|-]+) @ (?=[\w\[$])
    | (\w{20,}+) @
    | (?: hooks\.slack\.com/(?:services|workflows|triggers) | discord(?:app)?\.com/api/webhooks
        | hooks\.zapier\.com/hooks/catch | [\w.-]{1,60}\.office\.com/webhookb2 ) / ([\w/@-]{14,}) )"""
_EXAMPLE_URL_PASSWORDS = ("password", "pass", "passwd", "pw", "pwd", "token", "secret")
_BEARER_TOKEN = r"(?a)earer (?=[\w.+/-]{0,40}\d)([\w+/-]{20}(?:\.?[\w+/~-])*+=*)"

# Between the lines of a key there may be escapes, quotes, diff marks and line numbers.
_GAP = r"(?:\\+[nrt]|(?!-----[BE])[^\w+/]|\d+(?=[\t→:|])|\+(?=\s)){0,40}+"
_PEM = rf"""(?x) -----BEGIN[ ][A-Z0-9 ]{{0,30}}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
    (?: {_GAP} (?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,100}}+ ){{0,5}}+
    (?: (?: {_GAP} (?:[A-Za-z0-9+/=]{{20,}}+|MI[A-Za-z0-9+/=]++) )++ | (?=(?:\r?\n|\\+[rn])[\\n]*+[A-Za-z0-9]) )
    (?: (?: {_GAP} [A-Za-z0-9+/=]++ ){{0,3}}+ {_GAP} -----END[ ][A-Z0-9 ]{{0,50}}-----
      | (?<!-) (?: (?:\r?\n|\\+n) [A-Za-z0-9+/=]++ (?=\s*+\Z|["…]|\.\.\.) )? )"""


def find_provider_keys(text: str) -> Iterator[Span]:
    """Match key formats only in runs of 20 or more key characters, which a byte mask locates quickly."""
    mask = text.encode("ascii", "replace").translate(_KEY_CHARACTER_MASK) + b" "
    end = 0
    while (start := mask.find(_MIN_RUN, end)) >= 0:
        end = mask.index(b" ", start)
        is_hash_or_uuid = not text[start:end].strip("0123456789abcdef-")
        if is_hash_or_uuid:
            continue
        for key in re.compile(_PROVIDER_KEY).finditer(text, start, end):
            if "xxxxxxxx" not in key[0].lower():
                yield Span(*key.span(), "API key")


def find_url_credentials(text: str) -> Iterator[Span]:
    for match in re.finditer(_URL, text) if "://" in text else ():
        group = match.lastindex or 0
        if not is_placeholder(match[group]) and match[group].lower() not in _EXAMPLE_URL_PASSWORDS:
            yield Span(*match.span(group), "URL credential")


def find_bearer_tokens(text: str) -> Iterator[Span]:
    for match in re.finditer(_BEARER_TOKEN, text) if "earer " in text else ():
        if not is_placeholder(match[1]):
            yield Span(*match.span(1), "token")


def find_pem_blocks(text: str) -> Iterator[Span]:
    """Match a private key up to its footer or the end of its body. A header without a body is not a secret."""
    for match in re.finditer(_PEM, text) if "PRIVATE KEY" in text else ():
        yield Span(*match.span(), "private key")
