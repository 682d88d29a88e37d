"""Rate how much a value resembles a secret, regardless of its context."""

import functools
import re
from enum import IntEnum

MAX_RATED_LENGTH = 200


class Rating(IntEnum):
    ORDINARY = 0  # a placeholder, path, code expression, technical term or description
    WORD = 1  # `swordfish`, `123456`, `blue-green`: a secret only where the syntax allows nothing else
    NUMBERED_WORD = 2  # `hunter2`, `prod01`: a password, or the name of a resource
    PASSWORD = 3  # `Summer2026`, `S3cret!`
    RANDOM = 4  # 16 or more generated characters


_PLACEHOLDER = r"""(?ax) (?u:\W*)$ | \[REDACTED | \$(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d|env:\w+)(?![\w$@!\#%])
    | [$\#]?\{ | \$\( | <[^<>]*(?:>|$) | %\w+%$ | %s$ | %\( | [\w-]{0,16}(?:\.\.\.|…|\*\*\*)
    | [A-Z][A-Z\d]*(?:_[A-Z]+\d?)+$ | (?:~|\.{0,2})/[a-z_.-][a-z\d_./-]*$
    | ~/ | [A-Z]:\\ | [a-z][a-z\d+]*://
    | (?i: (?:[a-z]+[_-])*x{3,}(?:[_-]x+)*$ | (?:your|insert|replace|paste|enter)[_ -]
         | .*[_-]here$ | change[_-]?me
         | (?:true|false|yes|no|none|null|nil|undefined|redacted)$ )"""
_CODE = r"""(?ax) [&*!(\[]*(?:
      [A-Za-z_][\w.:?]*(?:\((?!\d\)\w)|[\[{]|<[A-Za-z]) | [A-Za-z_]+[,)]  # a call, an index, an argument
    | [A-Za-z_]\w*(?:(?:[?!]?\.|::|->)[A-Za-z_]+(?:\d{1,5}(?:[A-Z_][A-Za-z_]*)?)?)+!?(?:$|[,(\[])  # an attribute
    ) | [&*!(\[@:]+[A-Za-z_]+$ | (?:String|ID|Int)!"""
_REFERENCE = r"""(?ax) \d{4}[-/]\d\d?[-/]\d\d? | [v^~]?\d+(?:\.[\dx]+)+
    | [\w-]*\]\([\w./:-]*(?:\#[\w-]+)?\)?$  # the end of a Markdown link
    | arn: | -{1,2}[a-z][a-z-]*(?:=|$) | \#[a-z\d-]+$
    | [\w.+-]+@[a-z\d-]+(?:\.[a-z]{2,})+$ | [\w.-]+@v?\d+\.\d | [A-Z]{2,10}-\d+(?:-\d+)?$
    | [a-z.-]+:\d+$ | \$2[aby]\$
    | \d{4}-?[QH]\d | 0x[\da-fA-F]{1,16}\b | \d?>[/&] | (?:input|div|form)\#
    | \d+(?:\+|x|%)?$(?<!\d)
    | \d+(?:-\d+)?-?(?i:[kmg]i?b|ms|[smhd]|min|sec|hour|day|bit|byte|char|digit|word)[a-z-]*$
    | [\w./-]+\.(?:[a-z]{2,4}|local|properties)(?::\d+)?$"""
_TECHNICAL_TERM = r"""(?aix) (?<![a-z\d]) (?:
      argon2(?:id|i|d)? | pbkdf2 | blake[23][bs]? | (?:hmac)?sha-?\d{1,3} | md[45]
    | (?:aes|rsa|ecdsa|dsa)-?\d{3,4}(?:gcm)?
    | (?:ed|x|curve)(?:25519|448) | [ehpr]s(?:256|384|512)
    | (?:secp|nistp|p-?)(?:256|384|521)(?:[kr]1)? | x?chacha20
    | poly1305 | (?:base|b|utf-?|u?int|float|win|arm|amd|crc)(?:8|16|32|58|62|64)(?:url|array)? | x\.?509 | pkcs\#?\d+
    | (?:oauth|saml|tls|ssl|http|fido|wpa|ntlm|ipv|uuid|python|sqlite|boto|gpt|keepass|socks|web|log)-?v?\d(?:\.\d)?j?
    | (?:rfc|iso|fips|cve|nist|sp)-?\d+
    | 1password | auth0 | [ko]\d{1,2}[sy] | i18n | a11y | [2m]fa | e2e
    | route53 | office365 | (?:cl|o)\d00k
    ) (?![a-z\d])"""
_CAMEL_CASE_PART = r"(?:[A-Z]{1,4}[a-z]{2,}|Id|By|To|In|Of|Is|No|On|As|At|Or|Up|Op)"
_WORD = rf"(?:[a-z]+|[A-Z]+|(?:[a-z]+|[A-Z]{{1,5}}[a-z]+){_CAMEL_CASE_PART}*[A-Z]{{0,4}})"
_IDENTIFIER_PART = rf"(?:{_WORD}|\d+(?:[a-z]{{1,2}}|[A-Z])?|[A-Za-z]{{1,3}}\d{{1,2}}|{_WORD}V\d|)"
_HEX_OR_UUID = r"(?i)(?:0x)?[\da-f]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_INFLECTED_WORD = r"[a-z-]{2,}(?:ed|ing|ly|[ai]ble|[ts]ion|ment|less|ive|ory|ous|ity|al|ic|ent|ant)s?"
_DESCRIPTIVE_WORDS = frozenset(
    """
    a an the and or not no none is are was be in on at of to for from by with via per as if it its this that your my our
    see ask use set get put keep send read run enter type check confirm reset change show hide forgot choose create
    must should can do same new old empty blank unset unknown missing default weak strong long short wrong invalid valid
    incorrect correctly secure insecure safe plain plaintext cleartext hidden public private random unique temporary
    min max minimum maximum length chars characters digits only never always later again here there above below
    todo tbd tba n/a na ok off auto manual prompt stdin input output field value name user username login email
    str string text bytes bool boolean int number any object varchar char secretstr hash salt example sample placeholder
    password passwd passphrase pass pwd secret secrets token tokens key keys credential credentials auth api apikey
    bcrypt scrypt argon hmac jwt oauth oidc sso ldap otp totp basic bearer include omit write
    vault keychain keyring bitwarden lastpass keepass dashlane doppler sops kms ssm env environment config file
    slack notion wiki manager store stdout inherit unknown broken forgotten stolen written chosen given known shown
    simple common obsolete enough stronger longer shorter weaker better stale unsafe expired right fine good
    complex separate elsewhere somewhere nowhere anywhere inside outside today tomorrow yesterday unclear ready absent
    whatever nothing upstream offline online legacy standard similar unused unset mutable volatile lowercase uppercase
    """.split()  # noqa: SIM905
)
_PASSPHRASE_WORDS = {"my", "secret", "pass", "password", "long", "strong", "secure", "random"}


def is_placeholder(value: str) -> bool:
    """Whether `value` is a variable, template, path, abbreviation or earlier redaction."""
    return bool(re.match(_PLACEHOLDER, value[:MAX_RATED_LENGTH]))


def is_hex_or_uuid(value: str) -> bool:
    return bool(re.fullmatch(_HEX_OR_UUID, value[:MAX_RATED_LENGTH]))


@functools.lru_cache(maxsize=4096)
def rate_value(value: str, *, is_quoted: bool = False) -> Rating:
    """Rate `value`. Unless `is_quoted`, it may also be a code expression."""
    value = value[:MAX_RATED_LENGTH]
    if is_placeholder(value):
        return Rating.ORDINARY
    if not value.isascii():
        return Rating.WORD if re.match("[ぁ-ん]{3}", value) else Rating.ORDINARY
    if re.search(r"\s", value):
        return Rating.WORD if _is_passphrase(value) or not _is_description(value) else Rating.ORDINARY
    if re.match(_REFERENCE, value):
        return Rating.ORDINARY
    if _is_random(value):
        return Rating.RANDOM
    if not is_quoted and re.match(_CODE, value):
        return Rating.ORDINARY
    return _rate_literal(value)


def _rate_literal(value: str) -> Rating:
    """Rate an ASCII `value` that has no whitespace, and is neither random nor code."""
    remainder = re.sub(_TECHNICAL_TERM, "", value)
    if not _is_identifier(remainder.rstrip("?")):
        if len(value) < 6:
            return Rating.WORD
        is_numbered = _is_identifier(re.sub(r"(?<=[a-z]{3})\d{1,2}(?![A-Za-z\d])", "", remainder))
        return Rating.NUMBERED_WORD if is_numbered else Rating.PASSWORD
    if remainder != value or "/" in value:
        return Rating.ORDINARY
    if re.fullmatch(r"(?:[A-Z][a-z]+[-_.]){2,}\d+|[A-Z][a-z]+[-_]\d{4}", value):
        return Rating.PASSWORD
    return Rating.ORDINARY if _is_description(value) else Rating.WORD


def _is_identifier(value: str) -> bool:
    """Whether `value` consists of words and numbers that separators join, as in `my-app-tls-v2`."""
    return all(re.fullmatch(_IDENTIFIER_PART, part) for part in re.split(r"[-_./:+=,'|()]", value))


def _is_passphrase(value: str) -> bool:
    """Whether `value` is a lowercase phrase in which at most a quarter of the words are descriptive."""
    words = value.split()
    if not value.islower() or words[0] in _DESCRIPTIVE_WORDS or re.fullmatch(_INFLECTED_WORD, words[0]):
        return False
    return len(words) >= 4 * max(1, sum(word in _DESCRIPTIVE_WORDS for word in words))


def _is_description(value: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", value).lower())
    if len(words) in (1, 2) and re.fullmatch(_INFLECTED_WORD, words[-1]):
        return True
    if len(words) >= 3 and "_" not in value:  # a passphrase such as `my-secret-pw`
        return not _DESCRIPTIVE_WORDS.isdisjoint(set(words) - _PASSPHRASE_WORDS)
    return not _DESCRIPTIVE_WORDS.isdisjoint(words)


def _is_random(value: str) -> bool:
    """Whether `value` alternates between letter cases and digits more often than a name does."""
    if len(value) < 16 or not re.fullmatch(r"[\w+/=.~%:|-]+", value):
        return False
    if is_hex_or_uuid(value):
        return not value.isdigit()
    for part in re.findall(r"[A-Za-z\d]{10,}", re.sub(_TECHNICAL_TERM, "-", value)):
        runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", part)
        has_short_runs = len(part) / len(runs) < 3.2 or (len(runs) >= 6 and (part.islower() or part.isupper()))
        if len(runs) >= 5 and has_short_runs and not re.fullmatch(_WORD, part):
            return True
    return False
