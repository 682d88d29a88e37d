"""Reading submitted forms, and remembering their results."""

import secrets
from http import HTTPStatus
from urllib.parse import parse_qsl

import bottle

from agent_kit.util.hashing import compute_digest
from agent_kit.web.responses import Params, Redirect

_MAX_FORM_BYTES = 1_000_000
_MAX_RESULTS = 100
_FORM_ID_BYTES = 8
_SUBMISSION_ID_LENGTH = 32
_TYPED_FIELD_PREFIXES = ("text", "reason")


def read_form() -> Params:
    """Return the non-empty fields of the current POST request."""
    if bottle.request.content_length > _MAX_FORM_BYTES:
        message = f"The form is larger than {_MAX_FORM_BYTES:,} bytes. Nothing was changed."
        raise bottle.HTTPError(HTTPStatus.CONTENT_TOO_LARGE.value, message)
    fields = parse_qsl(bottle.request.body.read().decode(errors="replace"))
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def list_typed_texts(form: Params) -> list[str]:
    """Return what the user typed into `form`, so that a failure can show it again."""
    return [value for name, value in form.items() if name.startswith(_TYPED_FIELD_PREFIXES) and value.strip()]


def generate_form_id() -> str:
    """Return the `form_id` field of one rendering of a page. It distinguishes a double click from a new submission."""
    return secrets.token_hex(_FORM_ID_BYTES)


def compute_submission_id(route: str, form: Params) -> str:
    return compute_digest([route, sorted(form.items())], _SUBMISSION_ID_LENGTH)


class SubmissionResults:
    """The results of the latest accepted forms, by submission id."""

    def __init__(self) -> None:
        self._redirects: dict[str, Redirect] = {}

    def get_result(self, submission_id: str) -> Redirect | None:
        return self._redirects.get(submission_id)

    def add_result(self, submission_id: str, redirect: Redirect) -> None:
        self._redirects[submission_id] = redirect
        if len(self._redirects) > _MAX_RESULTS:
            del self._redirects[next(iter(self._redirects))]
