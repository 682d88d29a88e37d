"""Rendering stored Markdown."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_kit.web.markdown import MAX_MARKDOWN_LENGTH, render_markdown, strip_markdown

ALLOWED_TAG_PATTERN = r"p|br|hr|a|em|strong|s|code|pre|blockquote|[uo]l|li|h[3-6]|table|t(head|body|r|h|d)"
FRAGMENTS = [
    *("[a](", "![a](", ")", "<", ">", '"', " ", "\n", "`", "```", "**", "# ", "- ", "|a|\n|-:|\n", "\\", "あ"),
    *("javascript:x", "JaVa&#x73;cript:x", "data:image/png;base64,AA", "//example.com", "https://example.com"),
    *("<script>", "<img src=x>", "&#x202e;", "\x1b", "\ud800"),
]


class TagCollector(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags = []

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Title", "<h3>Title</h3>"),
        ("one\ntwo", "<p>one<br>\ntwo</p>"),
        ("**Bold** `a<b`", "<p><strong>Bold</strong> <code>a&lt;b</code></p>"),
        ("**注意：**これは**「重要」**です", "<p><strong>注意：</strong>これは<strong>「重要」</strong>です</p>"),
        ("__init__.py, *.py と*.ts", "<p>__init__.py, *.py と*.ts</p>"),
        ("src/**/*.py or tests/**/*.py, a/* b/*", "<p>src/**/*.py or tests/**/*.py, a/* b/*</p>"),
        ("[todo]: migrate", "<p>[todo]: migrate</p>"),
        ("<b>x</b> <!-- y -->", "<p>&lt;b&gt;x&lt;/b&gt; &lt;!-- y --&gt;</p>"),
        ("![chart](https://example.com/a.png)", "<p>[image: chart, https://example.com/a.png]</p>"),
        ("[a](https://example.com)", '<p><a href="https://example.com" rel="noreferrer">a</a></p>'),
        ("[a](src/a.py)", '<p><a title="src/a.py">a</a></p>'),
        ("---\nname: x\n---\nBody", "<pre><code>name: x\n</code></pre>\n<p>Body</p>"),
    ],
)
def test_markdown_is_rendered(text, expected):
    assert render_markdown(text).strip() == expected


@pytest.mark.parametrize("prefix", [">" * 200, "*a* " * MAX_MARKDOWN_LENGTH], ids=["nesting", "length"])
def test_text_past_a_limit_is_shown_whole_as_plain_text(prefix):
    assert render_markdown(f"{prefix} <end>").endswith(" &lt;end&gt;</p>")


def test_stripping_leaves_the_displayed_text():
    assert strip_markdown("## Plan\n- **Fix** `a`.b\n  now\n- [docs](https://example.com)") == "Plan Fix a.b now docs"


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_output_has_only_inert_elements_and_web_links(text):
    html = render_markdown(text)
    collector = TagCollector()
    collector.feed(str(html))
    assert not re.search("[\x1b\u202e\ud800]", html)
    for tag, attributes in collector.tags:
        assert re.fullmatch(ALLOWED_TAG_PATTERN, tag)
        assert attributes.keys() <= {"href", "rel", "title", "class", "start"}
        assert attributes.get("href", "https://").startswith("https://")
