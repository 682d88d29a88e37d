"""Authenticating requests to the web UI: only a local browser that was given the token is accepted.

The first request exchanges the token for a cookie. Browsers send a cookie to every port of a host, so the cookie is
scoped to a random path that other local servers do not know.
"""

import secrets
from http import HTTPStatus

import bottle

from agent_kit.web import forms

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin header is null
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_COOKIE_NAME = "agent-kit"
_SECRET_BYTES = 24
_BASE_PATH_BYTES = 8


class Authenticator:
    """The secrets of one server process."""

    def __init__(self, port: int) -> None:
        self.base_path = f"/{secrets.token_hex(_BASE_PATH_BYTES)}/"
        self._allowed_hosts = [f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]
        self._token = secrets.token_urlsafe(_SECRET_BYTES)
        self._cookie_value = secrets.token_urlsafe(_SECRET_BYTES)
        self._single_use_token: str | None = None

    def get_login_url(self) -> str:
        return self._format_login_url(self._token)

    def create_single_use_login_url(self) -> str:
        """Return a URL that is safe to pass on a browser's command line, which other local users can read."""
        self._single_use_token = secrets.token_urlsafe(_SECRET_BYTES)
        return self._format_login_url(self._single_use_token)

    def check_request(self) -> None:
        """Bottle `before_request` hook: raise a redirect for a login, or a 403 response for an unauthorized request."""
        request = bottle.request
        host = request.environ.get("HTTP_HOST")
        if host not in self._allowed_hosts:
            raise _build_forbidden_response(f"The Host header must be {self._allowed_hosts[0]}.")

        is_read_only = request.method in ("GET", "HEAD")
        origin = request.environ.get("HTTP_ORIGIN")
        may_omit_origin = is_read_only and origin is None
        if origin != f"http://{host}" and not may_omit_origin:
            raise _build_forbidden_response(f"The Origin header must be http://{host}.")

        if is_read_only and request.path == "/" and self._redeem_token(request.query.get("token")):
            response = build_redirect_response(self.base_path)
            response.set_cookie(_COOKIE_NAME, self._cookie_value, path=self.base_path, httponly=True, samesite="lax")
            raise response

        has_cookie = self._contains_cookie(request.environ.get("HTTP_COOKIE", ""))
        if not has_cookie or not request.path.startswith(self.base_path):
            paragraphs = ["Open the URL that `agent-kit ui` printed. It changes at every start."]
            # The Origin is this server's, so the form is from a page that was opened before a restart.
            if not is_read_only and (typed_texts := forms.list_typed_texts(forms.read_form())):
                paragraphs += ["Nothing was saved. Copy your text from here:", *typed_texts]
            raise _build_forbidden_response("\n\n".join(paragraphs))

    def _format_login_url(self, token: str) -> str:
        return f"http://{self._allowed_hosts[0]}/?token={token}"

    def _redeem_token(self, token: str | None) -> bool:
        """Return whether `token` is valid, invalidating it if it is the single-use token."""
        single_use_token = self._single_use_token
        if single_use_token is not None and _matches_secret(token, single_use_token):
            self._single_use_token = None
            return True
        return _matches_secret(token, self._token)

    def _contains_cookie(self, cookie_header: str) -> bool:
        # http.cookies discards the whole header if another application's cookie is malformed.
        expected = f"{_COOKIE_NAME}={self._cookie_value}"
        return any(_matches_secret(cookie.strip(), expected) for cookie in cookie_header.split(";"))


def build_redirect_response(location: str) -> bottle.HTTPResponse:
    return bottle.HTTPResponse("", HTTPStatus.SEE_OTHER.value, {"Location": location, **SECURITY_HEADERS})


def _build_forbidden_response(message: str) -> bottle.HTTPResponse:
    headers = {"Content-Type": "text/plain; charset=utf-8", **SECURITY_HEADERS}
    return bottle.HTTPResponse(message + "\n", HTTPStatus.FORBIDDEN.value, headers)


def _matches_secret(value: str | None, secret: str) -> bool:
    return secrets.compare_digest((value or "").encode(errors="replace"), secret.encode())
