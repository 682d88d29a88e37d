"""Fixture data, a server process and an HTTP client for the tests of the web UI."""

import html
import re
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from http.cookiejar import CookieJar
from urllib.parse import urlencode, urlsplit

from harness import AGENT_KIT

from agent_kit.learning.candidates import models, store
from agent_kit.learning.install import decisions
from agent_kit.setup import install
from agent_kit.sync.transaction import open_transaction
from agent_kit.util import clock


def init_project(machine):
    install.init_project(machine.root, install.InitOptions(agent="claude"))
    return machine.project


def read_instructions(machine):
    return (machine.root / "CLAUDE.md").read_text()


def create_rule_candidate(project, text, *, conflict_ids=(), quote=None, session_id="first", approve=False):
    """Create a rule candidate that the user stated as a lasting preference, and return its id."""
    metadata = models.CandidateMetadata(id=models.compute_candidate_id("rule", text), kind="rule")
    quote = quote or text
    evidence = models.Evidence(
        "v-1",
        metadata.id,
        clock.format_iso_timestamp(),
        session=session_id,
        speaker="human",
        quote=quote,
        context=[models.ContextTurn("agent", "Done."), models.ContextTurn("human", f"Not quite. {quote}")],
        lasting=True,
        conflicts_with=list(conflict_ids),
    )
    with open_transaction(project, "Draft"):
        candidate = store.create_candidate(project, store.make_directory_name(text), metadata, text)
        store.append_to_record(project, candidate.directories[0], "evidence", evidence)
    if approve:
        decisions.plan_approval(project, store.load_candidates(project), candidate).apply()
    return candidate.id


@contextmanager
def run_web_server(machine, *options, env=None):
    """Start `agent-kit ui`, and yield the login URL that it prints."""
    command = [AGENT_KIT, "ui", *(options or ["--no-open"])]
    server_env = {**machine.env, **(env or {})}
    with subprocess.Popen(command, cwd=machine.root, env=server_env, stdout=subprocess.PIPE) as server:
        try:
            yield server.stdout.readline().decode().strip()
        finally:
            server.terminate()


class WebClient:
    """An HTTP client with its own cookies, which starts by requesting `login_url`."""

    def __init__(self, login_url):
        self.login_url = login_url
        self.origin = f"http://{urlsplit(login_url).netloc}"
        self.cookies = CookieJar()
        self._opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(self.cookies))
        self.base_url = self.send_request(login_url).url

    def send_request(self, url, data=None, headers=None):
        """Return the response, whatever its status, with the decoded body as `text`."""
        try:
            response = self._opener.open(urllib.request.Request(url, data, headers or {}), timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            response.text = response.read().decode()
        return response

    def get(self, route="", /, **params):
        return self.send_request(f"{self.base_url}{route}?{urlencode(params)}")

    def post(self, fields, route="decide", headers=None):
        headers = {"Origin": self.origin} if headers is None else headers
        return self.send_request(self.base_url + route, urlencode(fields).encode(), headers)

    def find_form(self, button_label, route="item", /, **params):
        """Return the hidden fields of the form with this button on the page `route`, or None if it has none."""
        for form in re.findall(r"(?s)<form.*?</form>", self.get(route, **params).text):
            if f">{button_label}</button>" in form:
                fields = re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', form)
                return {name: html.unescape(value) for name, value in fields}
        return None
