"""Passwords that only their position identifies: in shell commands, SQL, function calls and login pairs."""

import re
from collections.abc import Iterator

from agent_kit.util.redact.spans import Span
from agent_kit.util.redact.values import Rating, rate_value

_ARGUMENTS = r"\b(?:[^\n|;&]|(?<=\\)\n){0,200}?"
_VALUE = r"""(?:"(?P<double>[^"\n]{1,200})"|'(?P<single>[^'\n]{1,200})'|(?P<bare>(?![-<])[!#-&(-_a-~]{1,200}))"""
_USER = r"[\w.@\\+$-]{1,60}"
_CALL_ARGUMENT = r"""(?:\{[^{}\n]{0,200}\}|"[^"\n]{0,200}"|'[^'\n]{0,200}'|[\w.$]{1,60}), ?"""
_PASSWORD_READERS = r"sudo -S|docker login|passwd|kinit|cryptsetup|[^\n|]{0,120}--(?:password-stdin|with-token)"
_SECRET_READERS = r"gh auth login|(?:wrangler|gh|docker|gcloud) secret|vercel env"

# Each rule is (anchors, pattern before the value, minimum rating). The lowercased text must contain an anchor.
_RULES: tuple[tuple[tuple[str, ...], str, Rating], ...] = (
    (("mysql", "mariadb"), rf"(?:mysql|mariadb)[a-z]*{_ARGUMENTS} -p", Rating.WORD),
    (("sshpass",), r"sshpass -p ?", Rating.WORD),
    (("redis-cli", "valkey-cli"), rf"(?:redis|valkey)-cli{_ARGUMENTS} (?:-a|AUTH|auth) ", Rating.WORD),
    (("login", "mongo", "mysql"), rf"(?:login|mongo[a-z]*|mysql){_ARGUMENTS} -p[ =]", Rating.NUMBERED_WORD),
    (
        ("sqlcmd", "bcp ", "zip ", "mosquitto", "ipmitool"),
        rf"(?:sqlcmd|bcp|zip|mosquitto_\w+|ipmitool){_ARGUMENTS} -P ?",
        Rating.WORD,
    ),
    (("7z", "rar "), rf"(?:7z[az]?|rar){_ARGUMENTS} -p", Rating.WORD),
    (("ldap", "generic-password"), rf"(?:ldap[a-z]+|add-generic-password){_ARGUMENTS} -w ", Rating.WORD),
    (("ssh-keygen",), rf"ssh-keygen{_ARGUMENTS} -[NP] ", Rating.WORD),
    (("openssl",), rf"openssl{_ARGUMENTS} (?:pass:|-k )", Rating.WORD),
    (("htpasswd",), rf"htpasswd -\w*b\w* (?:-\w+ )*(?:\S*[./]\S* )?{_USER} ", Rating.WORD),
    (("rabbitmqctl",), rf"rabbitmqctl (?:add_user|change_password) {_USER} ", Rating.WORD),
    (("snmp",), rf"snmp[a-z]+{_ARGUMENTS} -[cAX] ", Rating.NUMBERED_WORD),
    (
        ("admin", "root"),  # not a path expression such as `root / paths[0]`
        r"\b(?:admin|root)(?: / (?![A-Za-z_.]{1,60}[\[\](:,)])| and |/(?=[^\s/]{1,40}[!@#$%]))",
        Rating.PASSWORD,
    ),
    (("?code=", "&code="), r"[?&]code=(?=[\w.~%/-]{16})", Rating.RANDOM),
    (("net user",), rf"net user {_USER} ", Rating.NUMBERED_WORD),
    (
        ("curl", "http ", "https "),
        rf"(?:curl|https?(?= )){_ARGUMENTS} (?:-[a-zA-Z]*u|-a|--user|--auth)[ =]?[\"']?{_USER}:",
        Rating.WORD,
    ),
    (("smbclient", "lftp"), rf"(?:smbclient|lftp){_ARGUMENTS} -[Uu] {_USER}[%,]", Rating.WORD),
    (("sqlplus", "jdbc:oracle"), r"(?:sqlplus |jdbc:oracle:thin:)\w{1,60}/", Rating.NUMBERED_WORD),
    (("@tcp(",), r":(?=[^\s:@]{1,100}@tcp\()", Rating.NUMBERED_WORD),
    (("chpasswd",), rf"echo [\"']?{_USER}:(?=[^\n|]{{1,200}}\| ?(?:sudo )?chpasswd)", Rating.WORD),
    (
        ("echo ", "printf "),
        rf"(?:echo (?:-n )?|printf (?:[\"']?%s(?:\\n)?[\"']? )?)"
        rf"(?=[^\n|]{{1,200}}\| ?(?:{_PASSWORD_READERS}|{_SECRET_READERS}))",
        Rating.NUMBERED_WORD,
    ),
    ((" -p ",), rf" (?:-[uU]|--user(?:name)?)[ =]{_USER}{_ARGUMENTS} -p (?!\d+[:/])", Rating.NUMBERED_WORD),
    (
        (" -p ",),
        rf"\b(?:cqlsh|cypher-shell|mongo[a-z]*|influx|beeline|evil-winrm|(?:docker|podman|oc|az|cf) login)"
        rf"{_ARGUMENTS} -p (?!\d{{1,5}}\b)",
        Rating.WORD,
    ),
    (("wifi",), rf"nmcli{_ARGUMENTS} (?:password|wifi-sec\.psk) ", Rating.WORD),
    (("wpa_passphrase",), r"""wpa_passphrase (?:"[^"\n]{1,60}"|\S{1,60}) """, Rating.WORD),
    (("unseal",), r"operator unseal ", Rating.PASSWORD),
    (
        ("secret ", "password "),  # network device configuration, with an optional encryption type
        rf"(?m:^) ?(?:enable|username {_USER}(?: privilege \d+)?) (?:secret|password) (?:\d )?",
        Rating.WORD,
    ),
    (
        ("connect",),  # a call with a URL or host, a user and a password
        rf"(?:getConnection|mysqli?_connect)\((?:{_CALL_ARGUMENT}){{2}}(?=[\"'])",
        Rating.WORD,
    ),
    (
        ("jwt.", "hmac"),  # a call with a signing key as its second argument
        rf"(?:(?i:jwt)\.(?:sign|verify|encode|decode)|createHmac)\({_CALL_ARGUMENT}(?=[\"'])",
        Rating.WORD,
    ),
    (("パスは",), r"(?:(?i:wi-?fi|ssid)|無線|ログイン)[^\n。]{0,20}パスは[ 、「]?(?![\w-]*[/.])", Rating.WORD),
    (("securestring",), r"ConvertTo-SecureString (?:-String )?", Rating.WORD),
    (("identified",), r"(?i:identified (?:with \w{1,40} )?by) (?=['\"])", Rating.WORD),
    (("identified",), r"IDENTIFIED BY ", Rating.NUMBERED_WORD),
    (("password",), rf"(?i:(?:create|alter) (?:user|role){_ARGUMENTS} password) (?=')", Rating.WORD),
    ((":5432:",), r":5432:[\w*-]{1,60}:[\w*-]{1,60}:", Rating.WORD),
    (
        ("auth(", "auth ", "auth=", "login(", "credential("),  # not "auth": every entry has an "author"
        r"""(?:[aA]uth ?=? ?|login|Credential)\(["'][^"'\n]{1,60}["'], ?(?=["'])""",
        Rating.WORD,
    ),
    (
        ("login", "log in", "sign in", "cred", "account", "ログイン", "アカウント", "認証"),
        rf"(?:(?i:log ?in|sign in|cred(?:ential)?s|account)\b|ログイン|アカウント|認証)[^\n]{{0,60}}?"
        rf"(?<![\w/.:-]){_USER}(?: / |[/:](?=[^\s/]{{0,40}}[A-Z!]))",
        Rating.NUMBERED_WORD,
    ),
)


_ANCHORS = frozenset(anchor for anchors, _, _ in _RULES for anchor in anchors)
_ASCII_ANCHORS = frozenset(filter(str.isascii, _ANCHORS))
_JAPANESE_ANCHORS = _ANCHORS - _ASCII_ANCHORS


def find_anchors(text: str) -> set[str]:
    """Return the rule anchors that occur in `text`. Without one, no rule can match."""
    ascii_text = text.encode("ascii", "replace").lower().decode()  # one byte per character is searched faster
    anchors = set(filter(ascii_text.__contains__, _ASCII_ANCHORS))
    return anchors if text.isascii() else anchors.union(filter(text.__contains__, _JAPANESE_ANCHORS))


def find_positional_passwords(text: str) -> Iterator[Span]:
    present_anchors = find_anchors(text)
    for anchors, prefix, min_rating in _RULES if present_anchors else ():
        if present_anchors.isdisjoint(anchors):
            continue
        for match in re.finditer(prefix + _VALUE, text, re.ASCII):
            group = match.lastgroup or 0
            value = match[group]
            if group == "bare":
                value = re.split(r"&\w+=", value)[0].rstrip(".,;)")
            if rate_value(value, is_quoted=True) >= min_rating:
                yield Span(match.start(group), match.start(group) + len(value), "password")
