"""The cases for the web UI: its start, and one request to each route. A POST includes the page that it redirects to."""

import html
import re
from functools import cache, partial
from http import HTTPStatus

from web_helpers import WebClient

from agent_kit.learning.candidates import store
from agent_kit.learning.install import decisions
from agent_kit.services import memory_commands
from speed.measurement import Case
from speed.scenario import OLD_EXPERIENCE_ID, QUERY, Scenario, generate_text

_SERVER_ARGUMENTS = ("ui", "--no-open", "--port", "0")


@cache
def _get_client(scenario):
    client = WebClient(scenario.start_shared_server(*_SERVER_ARGUMENTS).stdout.readline().strip())
    client.get("memory")  # waits for the catalog, which the server loads in the background
    return client


def _time_server_start(scenario, route=None):
    def start_server():
        with scenario.start_server(*_SERVER_ARGUMENTS) as server:
            client = WebClient(server.stdout.readline().strip())
            if route:
                client.get(route)

    return scenario.timer.time_call(start_server)


def _time_get(scenario, route, **params):
    client = _get_client(scenario)

    def send_request():
        response = client.get(route, **params)
        if response.status != HTTPStatus.OK:
            raise RuntimeError(f"GET /{route} with {params} returned {response.status}")

    return scenario.timer.time_call(send_request)


def _define_get_case(route, create_id=None, **params):
    """Return the case that requests `route` with `params`, and with the `id` that `create_id` returns."""
    get_id_params = cache(lambda scenario: {"id": create_id(scenario)} if create_id else {})
    return Case(f"GET /{route}", lambda scenario: _time_get(scenario, route, **params, **get_id_params(scenario)))


def _read_form(scenario, route, page_route, **params):
    """Return the hidden fields of the last form that posts to `route`, on the page `page_route`."""
    page = _get_client(scenario).get(page_route, **params).text
    forms = re.findall(rf'(?s)<form [^>]*method="post" action="[^"]*/{route}".*?</form>', page)
    fields = re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', forms[-1])
    return {name: html.unescape(value) for name, value in fields}


def _time_post(scenario, route, fields):
    client = _get_client(scenario)

    def send_request():
        response = client.post(fields, route)
        if "result=" not in response.url:
            raise RuntimeError(f"POST /{route} with {fields} was not accepted: {response.status}")

    return scenario.timer.time_call(send_request)


def _define_post_case(route, page_route, create_id, params=frozendict(), **fields):
    """Return the case that submits a form on the page of a new record, with `fields` and a new text."""

    def measure_case(scenario):
        hidden_fields = _read_form(scenario, route, page_route, id=create_id(scenario), **params)
        return _time_post(scenario, route, {"text": generate_text()} | hidden_fields | fields)

    return Case(f"POST /{route}", measure_case)


def _time_page_after_write(scenario, route):
    _get_client(scenario)
    memory_commands.remember_entry(scenario.project, generate_text())
    return _time_get(scenario, route)


def _time_new_goal(scenario):
    return _time_post(scenario, "goals", {"text": generate_text()})


def _time_answer(scenario):
    question_id = scenario.create_question()
    return _time_post(scenario, "inbox", {"question": question_id, f"text-{question_id}": generate_text()})


def _create_reworded_rule(scenario):
    rule_id = scenario.create_candidate(approve=True)
    decisions.edit_draft(scenario.project, store.load_candidates(scenario.project)[rule_id], generate_text())
    return rule_id


START_CASES = [
    Case("ui, until it responds", _time_server_start),
    Case("ui, until it lists memory", partial(_time_server_start, route="memory")),
]
CASES = [
    *map(_define_get_case, ("", "rules", "runs", "memory", "diary", "notes", "files", "goals", "forgotten")),
    Case("GET /memory, after a write", partial(_time_page_after_write, route="memory")),
    _define_get_case("item", Scenario.create_candidate),
    _define_get_case("run", Scenario.create_run),
    _define_get_case("goal", Scenario.create_goal),
    _define_get_case("search", q=QUERY),
    _define_get_case("show", id=OLD_EXPERIENCE_ID),
    _define_get_case("correct", id=OLD_EXPERIENCE_ID),
    _define_get_case("forget", id=OLD_EXPERIENCE_ID),
    _define_post_case("correct", "correct", Scenario.take_old_experience),
    _define_post_case("pin", "show", partial(Scenario.create_fact, pin=True)),
    _define_post_case("forget", "forget", Scenario.take_old_experience),
    Case("POST /goals", _time_new_goal),
    _define_post_case("goal", "goal", Scenario.create_goal, priority="high", status="active"),
    Case("POST /inbox", _time_answer),
    _define_post_case("apply", "run", Scenario.create_run),
    _define_post_case("discard", "run", Scenario.create_run),
    _define_post_case("decide", "item", Scenario.create_candidate),
    _define_post_case("edit", "item", Scenario.create_candidate, {"action": "edit"}),
    _define_post_case("revert", "item", _create_reworded_rule),
    _define_post_case("global", "item", Scenario.create_candidate),
]
