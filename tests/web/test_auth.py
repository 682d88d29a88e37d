"""Who may use the web UI: the token, the cookie, and the Host and Origin headers."""

from urllib.parse import urlsplit

import pytest
from harness import wait_until
from web_helpers import WebClient, create_rule_candidate, read_instructions, run_web_server

pytestmark = pytest.mark.slow


def test_access_requires_the_token_of_this_server_process(machine, client):
    token = client.login_url.partition("token=")[2]
    assert client.origin.startswith("http://127.0.0.1:")
    assert len(token) >= 32
    response = client.get()
    assert response.status == 200
    assert token not in client.base_url + response.text

    invalid_login_urls = (client.origin, f"{client.origin}/?token=wrong", f"{client.origin}/?token=%E3%81%82")
    for url in (*invalid_login_urls, client.base_url + "memory"):
        response = WebClient(url).send_request(url)
        assert response.status == 403
        assert urlsplit(client.base_url).path not in response.text
    assert client.send_request(client.base_url, headers={"Host": "elsewhere.invalid"}).status == 403

    with run_web_server(machine) as second_login_url:
        assert WebClient(second_login_url).get().status == 200
        assert client.send_request(second_login_url.partition("=")[0] + f"={token}").status == 403


def test_cookie_is_scoped_to_the_base_path_and_read_beside_malformed_cookies(client):
    (cookie,) = client.cookies
    assert cookie.path == urlsplit(client.base_url).path
    assert cookie.path != "/"
    assert cookie.has_nonstandard_attr("HttpOnly")
    headers = {"Cookie": f'other={{"a": 1}}; {cookie.name}={cookie.value}'}
    assert client.send_request(client.base_url, headers=headers).status == 200


def test_every_response_has_the_security_headers(client):
    expected_statuses = {"": 200, "static/app.css": 200, "item": 400, "missing": 404, "decide": 405}
    for route, expected_status in expected_statuses.items():
        response = client.get(route)
        assert response.status == expected_status
        assert response.headers["Cache-Control"] == "no-store"
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_url_passed_to_the_browser_is_single_use(machine, project):
    browser = machine.write_file("browser", '#!/bin/sh\necho "$1" > opened.tmp && mv opened.tmp opened\n')
    browser.chmod(0o700)
    with run_web_server(machine, "--port", "0", env={"BROWSER": str(browser)}) as login_url:
        wait_until((machine.root / "opened").exists)
        browser_url = (machine.root / "opened").read_text().strip()
        assert browser_url != login_url
        assert WebClient(browser_url).get().status == 200
        assert WebClient(login_url).send_request(browser_url).status == 403


def test_decision_requires_a_same_origin_post(machine, project, client):
    form = client.find_form("Approve", id=create_rule_candidate(project, "Use tabs."))
    assert client.get("decide", **form).status == 405
    for headers in ({}, {"Origin": "null"}, {"Origin": "http://elsewhere.invalid"}):
        assert client.post(form, headers=headers).status == 403
    assert "Use tabs." not in read_instructions(machine)
