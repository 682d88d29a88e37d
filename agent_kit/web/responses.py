"""The interface of a route handler: a function of the project and the request's parameters."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple

from agent_kit.project import Project

type Params = Mapping[str, str]  # the query string of a GET request, or the form of a POST request


class TemplateResponse(NamedTuple):
    template: str
    context: Mapping[str, object]
    status: HTTPStatus = HTTPStatus.OK


class Redirect(NamedTuple):
    """The result of an accepted form. The target page shows `message` and `errors`, and gets `form_values`."""

    route: str
    params: Params
    message: str = ""
    errors: tuple[str, ...] = ()
    form_values: Params = frozendict()  # input that was not saved, with which the target page fills its fields
    context: Mapping[str, object] = frozendict()  # further results, which the target page reads from `form_result`


type RouteHandler = Callable[[Project, Params], TemplateResponse | Redirect]
