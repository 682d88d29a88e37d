"""Reading the forms and links of a page, for the tests of the memory pages."""

import html
import re
from urllib.parse import urljoin


def read_hidden_fields(response):
    """Return the hidden fields of the forms in `response`."""
    fields = re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', response.text)
    return {name: html.unescape(value) for name, value in fields}


def follow_link(client, response, label):
    """Request the target of the first link in `response` whose text is `label`."""
    match = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>{re.escape(label)}</a>', response.text)
    assert match, f"no link has the text {label!r}"
    return client.send_request(urljoin(response.url, html.unescape(match[1])))
