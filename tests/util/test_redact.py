"""Detecting and replacing secrets in text and JSON."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agent_kit.util.redact import list_redactions, may_need_redaction, redact, redact_json
from agent_kit.util.redact.spans import MARK

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def make_dummy_secret(length):
    return ("a1B2c3D4e5" * 20)[:length]


KEYS = [
    "sk-" + "ant-api03-" + make_dummy_secret(30) + "_-" + make_dummy_secret(60),
    "sk-" + "proj-" + make_dummy_secret(10) + "-" + make_dummy_secret(60),
    "sk-" + make_dummy_secret(48),
    "sk-" + "or-v1-" + make_dummy_secret(64),
    "gh" + "p_" + make_dummy_secret(36),
    "github" + "_pat_" + make_dummy_secret(22) + "_" + make_dummy_secret(59),
    "gl" + "pat-" + make_dummy_secret(20),
    "xo" + "xb-1234567890-" + make_dummy_secret(24),
    "AK" + "IA" + make_dummy_secret(16).upper(),
    "AI" + "za" + make_dummy_secret(35),
    "ya" + "29." + make_dummy_secret(60),
    "sk" + "_live_" + make_dummy_secret(24),
    "h" + "f_" + make_dummy_secret(34),
    "np" + "m_" + make_dummy_secret(36),
    "py" + "pi-AgEI" + make_dummy_secret(60),
    "S" + "G." + make_dummy_secret(22) + "." + make_dummy_secret(43),
    "ey" + "J" + make_dummy_secret(20) + ".ey" + "J" + make_dummy_secret(30) + "." + make_dummy_secret(43),
    "ey" + "J" + make_dummy_secret(20) + ".ey" + "J" + make_dummy_secret(30),
]
BEGIN = "-----BEGIN RSA PRIVATE" + " KEY-----"
END = "-----END RSA PRIVATE" + " KEY-----"
LINE = "MII" + make_dummy_secret(61)

# A template with the placeholder `@@`, and the secret that replaces it.
SECRETS = [
    ("postgres://app:@@@db.example.com/main", "p@ss:w0rd"),
    ("redis://:@@@localhost:6379", "swordfish"),
    ("https://@@@example.com/repo.git", make_dummy_secret(40)),
    ("https://hooks.slack.com/" + "services/@@ is ours", "T000/B000/" + make_dummy_secret(24)),
    ("bot 123456789:@@ is ours", "AA" + make_dummy_secret(33)),
    ('curl -H "Authorization: Bearer @@" example.com', make_dummy_secret(12)),
    ("Authorization: Basic @@\nHost: example.com", "dXNlcjpwYXNz"),
    ("authorization: @@", make_dummy_secret(32)),
    ("Authorization: @@\nHost: example.com", 'Digest username="sam", response="6629fae4"'),
    ('{"Authorization": "@@"}', "Bearer abc"),
    ("send Bearer @@ with it", make_dummy_secret(30) + "/+=="),
    ("Cookie: @@\nAccept: */*", "theme=dark; sid=abc123"),
    ("X-Api-Key: @@", make_dummy_secret(20)),
    ("export DB_PASSWORD=@@ && make", "swordfish"),
    ("PGPASSWORD=@@ psql", "secret"),
    ("PASSWORD=@@", "123456"),
    ("(set PASSWORD=@@).", "swordfish"),
    ("AWS_SECRET_ACCESS_KEY=@@\nREGION=eu", "/" + make_dummy_secret(20) + "/+" + make_dummy_secret(17)),
    ("SECRET_KEY_BASE=@@", "0f" * 200),
    ("OPENAI_KEY=@@", make_dummy_secret(20)),
    ("API_KEY_2='@@'", "two words"),
    ("HEROKU_API_KEY=@@", "123e4567-e89b-12d3-a456-426614174000"),
    ("mysql --password=@@ -u root", "swordfish"),
    ("https://example.com/?access_token=@@&page=2", make_dummy_secret(16)),
    ("Server=db;Password=@@;Port=1", "Sw0rd!fish"),
    ("db:\n  password: @@\n  port: 1", "swordfish"),
    ("The password: @@, as before.", "hunter2"),
    ("password: @@", "password123"),
    ("password: @@", "1234qwer"),
    ("password: @@", "correct-horse-battery"),
    ("password: @@", "P@ssw0rd(1)x"),
    ("- **Password:** `@@`", "swordfish"),
    ("token: @@", "0f" * 20),
    ('client_secret = "@@"', "abc"),
    ('apiKey: "@@",', 'a\\"b'),
    ("'password' => '@@',", "swordfish"),
    ('{"user": "sam", "password": "@@"}', "correct horse"),
    ('{\\"api_key\\": \\"@@\\"}', "abc"),
    ("パスワード：@@です", "hunter2"),
    ("パスワード：@@です", "swordfish"),
    ("パスワード：「@@」", "ひみつの言葉"),
    ("本番のAPIキー：　@@を使う", make_dummy_secret(16)),
    ("設定はDB_PASSWORD=@@です", "swordfish"),
    ("before @@ after", "<private>my address</private>"),
    ("before @@ after", "<PRIVATE>one\n<private>two</private>\nthree</Private>"),
    ("before @@\nThe next line stays.", "<private>never closed"),
    ("before @@", "<private>one <private>two</private> three"),
    ("use `<private>` tags, as in @@.", "<private>this</private>"),
    ("before\n@@\nafter", f"{BEGIN}\n{LINE}\n{LINE}\nabc=\n{END}"),
    ("before\n@@\nafter", f"{BEGIN}\nabc\n{END}"),
    ("before @@ after", f"{BEGIN} {LINE} {LINE} {END}"),
    ('"@@\\n" after', f"{BEGIN}\\n{LINE}\\n{LINE}\\n{END}"),
    ("1\t@@\n", f"{BEGIN}\n  2\t{LINE}\n  3\tabc=\n  4\t{END}"),
    ("+@@\n", f"{BEGIN}\n+{LINE}\n+abc=\n+{END}"),
    ("@@", f"{BEGIN}\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES-128-CBC,0F\r\n\r\n{LINE}\r\n{END}"),
    ("@@\n\nThat was all it printed.", f"{BEGIN}\n{LINE}\n{LINE}"),
    ("cut off: @@", f"{BEGIN}\\n{LINE}\\nabc"),
]
NON_SECRET_TEXTS = [
    "commit 8e73a58c0f4b4e0d9a3f5b6c7d8e9f0a1b2c3d4e, session 123e4567-e89b-12d3-a456-426614174000",
    "cache_key: 8e73a58c0f4b4e0d9a3f5b6c7d8e9f0a1b2c3d4e",
    "PUBLIC_KEY=" + make_dummy_secret(40),
    "next_page_token=" + make_dummy_secret(20),
    "max_tokens=100 and MAX_TOKEN=4096 and token: 12345",
    'token = os.environ["X"]',
    "api_key = process.env.API_KEY2;",
    "password = getpass()",
    "connect(user=user, password=password, token=b64_token, api_key=settings.key)",
    "def login(password: str, token: Optional[str] = None):",
    "  password: string;",
    "private_key: ed25519.Ed25519PrivateKey",
    'headers["Authorization"] = self.header(info[0])',
    "if password == other1234: pass",
    'input("Password: ") + ask("more")',
    'token = "+"',
    "PASSWORD=$PASSWORD TOKEN=${TOKEN} API_KEY=$(cat key) SECRET=<secret> API_TOKEN=",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "API_KEY=your-key-here PASSWORD=*** GH_TOKEN=ghp_xxx OPENAI_API_KEY=sk-...",
    "PWD=/home/sam/app2 PRIVATE_KEY=~/.ssh/id_ed25519",
    "the password: ask Sam",
    "password: ask Sam",
    "password: rotated",
    "Password: 12-character minimum",
    "password: 1Password",
    "the key: idea",
    "The secret: keep it simple. The token: 15-minute expiry.",
    "Rotated the API key: 2027-01-02",
    "API key: https://example.com/keys/2",
    "--- PASS: TestLogin2 (0.00s)",
    "Password:\nchapter12 follows",
    "Authorization: Bearer $TOKEN, or Authorization: Bearer <token>, or Authorization: Bearer token",
    "Authorization: required for writes. Cookie: chocolate chip.",
    "postgres://app:${PASSWORD}@db, ssh://git@example.com:22/x, http://localhost:3000?to=a@example.com",
    "task-" + make_dummy_secret(24) + " and sk-learn-is-a-library-for-learning",
    "パスワード：田中さんに聞く。パスワード：Slackで共有。トークン：4096。",
    "use `<private>` tags, closed by `</private>`",
    "Text in <private> tags is removed. Wrap it in <private> to hide it.",
    "write <private>...</private> around it",
    "<private>タグで囲むと消える",
    f"The file starts with {BEGIN} and ends with {END}.",
    f"{BEGIN}\nThis is how such a file starts.",
]


@pytest.mark.parametrize("template", ["@@", "use @@.", "キーは@@です", '"line\\n@@"', "a%3D@@&b", "\x1b[1m@@"])
def test_provider_key_is_redacted_in_any_context(template):
    for key in KEYS:
        assert redact(template.replace("@@", key)) == template.replace("@@", MARK)


@pytest.mark.parametrize(("template", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_secret_is_redacted_and_its_context_is_preserved(template, secret):
    text = template.replace("@@", secret, 1)
    expected = template.replace("@@", MARK, 1)
    assert redact(text) == expected
    assert redact(expected) == expected
    assert may_need_redaction(text.encode())
    assert may_need_redaction(json.dumps(text).encode())


@pytest.mark.parametrize("text", NON_SECRET_TEXTS, ids=range(len(NON_SECRET_TEXTS)))
def test_prose_code_and_hashes_are_not_redacted(text):
    assert redact(text) == text


def test_labelled_cases_are_redacted_or_preserved():
    for line in (Path(__file__).parents[1] / "fixtures/redaction.jsonl").read_text().splitlines():
        case = json.loads(line)
        result = redact(case["text"])
        if case["expect"] == "keep":
            assert result == case["text"]
        else:
            assert case["secret"] not in result
            assert redact(result) == result
            assert may_need_redaction(json.dumps(case["text"]).encode())


def test_redactions_are_listed_by_kind_and_location_without_values():
    value = {
        "summary": "Done.\nThe password is hunter2",
        "facts": [{"api_key": make_dummy_secret(20)}, "plain"],
        KEYS[0]: 1,
    }
    assert list_redactions(value) == [("password", "summary, line 2"), ("key", "facts[0].api_key"), ("API key", MARK)]


def test_json_values_and_keys_are_redacted_without_dropping_members():
    value = {"api_key": "abc", "list": [{"パスワード": "ひみつ"}, f"is {KEYS[0]}", 1], KEYS[0]: 1, KEYS[1]: 2}
    expected = {"api_key": MARK, "list": [{"パスワード": MARK}, f"is {MARK}", 1], MARK: 1, f"{MARK} (4)": 2}
    assert redact_json(value) == expected
    assert value["api_key"] == "abc"


def test_json_without_secrets_is_unchanged():
    value = {"key": "idea", "max_tokens": "100", "token": 3, "password": "$PASSWORD", "secret": ["a topic"], "": None}
    assert redact_json(value) == value


def test_precheck_rejects_an_ordinary_record():
    record = {"id": "123e4567-e89b-12d3-a456-426614174000", "text": "記録 task-list, path: see https://example.com/a"}
    assert not may_need_redaction(json.dumps(record).encode())
    assert not may_need_redaction(json.dumps(record, ensure_ascii=False).encode())


def test_precheck_rejects_an_entry_with_the_standard_fields():
    assert not may_need_redaction(b'{"id": "e-0123456789ab", "description": "Done", "author": "agent", "session": "a"}')


def test_json_escapes_do_not_hide_a_secret_from_the_precheck():
    assert may_need_redaction(b'{"pass\\u0077ord"\n  : "abc"}')
    assert may_need_redaction(b'"redis:\\/\\/:abc@localhost"')
    assert may_need_redaction(b'"\\u003cprivate\\u003e a"')


FRAGMENTS = [
    *KEYS[4:9], BEGIN, END, LINE, MARK, "password", "API_KEY", "token", "Authorization", "Cookie", "Bearer ",
    " is ", "は", "mysql -p", " --", "pw",
    "hunter22", "パスワード", "<private>", "</private>", "x://", "\\n", *"=:：@\"'`\\ \n\t「」あ&;.a",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=12).map("".join)
JSON_VALUES = st.recursive(TEXTS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2))


@SEEDED
@given(TEXTS)
def test_redact_is_idempotent_and_agrees_with_the_precheck(text):
    assert redact(redact(text)) == redact(text)
    assert may_need_redaction(text.encode()) or redact(text) == text


@settings(SEEDED, max_examples=60)
@given(JSON_VALUES, st.booleans())
def test_redact_json_is_idempotent_and_agrees_with_the_precheck(value, escaped):
    redacted = redact_json(value)
    assert redact_json(redacted) == redacted
    assert may_need_redaction(json.dumps(value, ensure_ascii=escaped).encode()) or redacted == value


@SEEDED
@given(TEXTS, st.sampled_from(KEYS), TEXTS)
def test_provider_key_is_redacted_in_generated_contexts(before, key, after):
    assume(key not in before + after)
    assert key not in redact(f"{before} {key} {after}")


def test_import_loads_no_third_party_package():
    code = "import sys; old = set(sys.modules); import agent_kit.util.redact; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"agent_kit"}
