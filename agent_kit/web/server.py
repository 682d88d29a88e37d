"""The loopback HTTP server of `agent-kit ui`."""

import gc
import sys
import threading
import webbrowser
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from socketserver import ThreadingMixIn
from typing import override
from urllib.parse import parse_qsl, urlencode
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import bottle

from agent_kit.project import Project
from agent_kit.project.log_handler import report_crash
from agent_kit.project.unattended import require_user
from agent_kit.reports.formatting import format_session_count
from agent_kit.runs.formatting import format_cost, format_delay, format_limit, format_seconds
from agent_kit.util.errors import KitError
from agent_kit.web import forms, rendering
from agent_kit.web.auth import SECURITY_HEADERS, Authenticator, build_redirect_response
from agent_kit.web.catalog import load_catalog
from agent_kit.web.responses import Params, Redirect, RouteHandler, TemplateResponse
from agent_kit.web.routes_inbox import count_inbox_items
from agent_kit.web.routing_table import GET_ROUTES, POST_ROUTES

_DEFAULT_PORTS = range(20_000, 30_000)  # below the ephemeral ports of Linux and macOS


def serve_web_ui(project: Project, port: int | None, on_ready: Callable[[str], None], *, open_browser: bool) -> None:
    """Serve until interrupted. `on_ready` is called with the login URL once requests can be handled."""
    require_user("open the web page")
    server = _bind_server(project, port)
    with server, suppress(KeyboardInterrupt):
        authenticator = Authenticator(server.server_port)
        server.set_app(_Dispatcher(project, authenticator).build_app())
        threading.Thread(target=_preload_catalog, args=(project,), daemon=True).start()
        on_ready(authenticator.get_login_url())
        if open_browser:
            login_url = authenticator.create_single_use_login_url()
            threading.Thread(target=webbrowser.open, args=(login_url,), daemon=True).start()
        server.serve_forever()


def _preload_catalog(project: Project) -> None:
    with suppress(KitError, OSError):  # the pages that need the catalog report the error
        load_catalog(project)
    gc.freeze()  # otherwise each full collection traverses the whole catalog during a request


def _bind_server(project: Project, port: int | None) -> _ThreadingServer:
    """Listen on `port`. The default depends on the project, so that an open page reaches a restarted server."""
    if port is None:
        default_port = _DEFAULT_PORTS[zlib.crc32(bytes(project.root)) % len(_DEFAULT_PORTS)]
        with suppress(KitError):
            return _bind_server(project, default_port)
    try:
        return _ThreadingServer(("127.0.0.1", port or 0), _SilentRequestHandler)
    except OSError as error:
        raise KitError(f"Cannot listen on port {port}: {error.strerror}. Omit --port to use a free port.") from None


class _ThreadingServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True  # browsers keep idle connections open

    @override
    def handle_error(self, request: object, client_address: object) -> None:
        """Log an exception raised outside the application. A client that disconnects is not an error."""
        error = sys.exception()
        if error is not None and not isinstance(error, ConnectionError):
            print(report_crash("Web connection", error), file=sys.stderr)


class _SilentRequestHandler(WSGIRequestHandler):
    @override
    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because a request log would contain the token."""


class _Dispatcher:
    """Adapts the route handlers to Bottle."""

    def __init__(self, project: Project, authenticator: Authenticator) -> None:
        self._project = project
        self._authenticator = authenticator
        self._write_lock = threading.Lock()
        self._results = forms.SubmissionResults()

    def build_app(self) -> bottle.Bottle:
        rendering.precompile_templates(
            url_for=self._build_url,
            project_name=self._project.root.name,
            format_cost=format_cost,
            format_delay=format_delay,
            format_limit=format_limit,
            format_seconds=format_seconds,
            format_session_count=format_session_count,
            generate_form_id=forms.generate_form_id,
        )
        base_path = self._authenticator.base_path
        app = bottle.Bottle()
        app.install(_report_crashes)
        app.add_hook("before_request", self._authenticator.check_request)
        app.default_error_handler = self._render_http_error
        app.route(f"{base_path}static/<name>", "GET", _serve_static_file)
        for route, handler in GET_ROUTES.items():
            app.route(base_path + route, "GET", partial(self._handle_get, handler))
        for route, handler in POST_ROUTES.items():
            app.route(base_path + route, "POST", partial(self._handle_post, route, handler))
        return app

    def _build_url(self, route: str = "", params: Params | None = None, /, **overrides: object) -> str:
        """Return the URL of `route` with `params` and `overrides` as its query, omitting empty values."""
        merged_params = {**(params or {}), **overrides}
        query = urlencode({key: value for key, value in merged_params.items() if value}, errors="replace")
        return f"{self._authenticator.base_path}{route}?{query}".removesuffix("?")

    def _handle_get(self, handler: RouteHandler) -> str:
        params = dict(parse_qsl(bottle.request.query_string))
        result = self._results.get_result(params.pop("result", ""))
        try:
            response = handler(self._project, params)
        except (KitError, OSError) as error:
            response = _build_error_page(str(error), HTTPStatus.BAD_REQUEST)
        if isinstance(response, Redirect):
            raise build_redirect_response(self._build_url(response.route, response.params))
        return self._render_page(response, params, result.form_values if result else {}, result)

    def _handle_post(self, route: str, handler: RouteHandler) -> str:
        """Call `handler`, unless it has already accepted this submission: a repetition gets the first result."""
        form = forms.read_form()
        submission_id = forms.compute_submission_id(route, form)
        with self._write_lock:
            try:
                response = self._results.get_result(submission_id) or handler(self._project, form)
            except (KitError, OSError) as error:
                response = _build_error_page(str(error), HTTPStatus.CONFLICT)
            if isinstance(response, Redirect):
                self._results.add_result(submission_id, response)
                raise build_redirect_response(self._build_url(response.route, response.params, result=submission_id))
        return self._render_page(response, form, form)

    def _render_http_error(self, error: bottle.HTTPError) -> str:
        status = HTTPStatus(error.status_code)
        form = forms.read_form() if status == HTTPStatus.INTERNAL_SERVER_ERROR else {}
        return self._render_page(_build_error_page(str(error.body), status), {}, form)

    def _render_page(
        self, response: TemplateResponse, params: Params, form_values: Params, result: Redirect | None = None
    ) -> str:
        bottle.response.status = response.status.value
        bottle.response.headers.update(SECURITY_HEADERS)
        inbox_count = 0
        with suppress(KitError, OSError):
            inbox_count = count_inbox_items(self._project)
        return rendering.render_template(
            response.template,
            inbox_count=inbox_count,
            current_route=bottle.request.path.removeprefix(self._authenticator.base_path),
            params=params,
            form_values=form_values,
            typed_texts=forms.list_typed_texts(form_values),
            form_result=result,
            **response.context,
        )


def _build_error_page(message: str, status: HTTPStatus) -> TemplateResponse:
    return TemplateResponse("error.html", {"message": message}, status)


def _serve_static_file(name: str) -> bottle.HTTPResponse:
    return bottle.static_file(name, rendering.STATIC_DIRECTORY, headers=SECURITY_HEADERS)


def _report_crashes(callback: Callable[..., object]) -> Callable[..., object]:
    """Wrap `callback`, as a Bottle plugin, to log an unexpected exception and respond with 500 and the log's path."""

    def handle_request(**path_parameters: str) -> object:
        try:
            return callback(**path_parameters)
        except bottle.HTTPResponse:
            raise
        except Exception as error:
            message = report_crash("Web request", error)
            print(message, file=sys.stderr)
            raise bottle.HTTPError(HTTPStatus.INTERNAL_SERVER_ERROR.value, message) from None

    return handle_request
