"""One HTTP request, to one address that the config names.

`http.client` follows no redirect and takes no proxy from the environment, so a secret goes nowhere else.
"""

import base64
import http.client
import json
import ssl
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from gridcls.errors import UserError

TIMEOUT_S = 4.0
MAX_ANSWER_BYTES = 2 * 2**20


class NoAnswer(Exception):
    """The server cannot be reached, or does not speak HTTP. The message is safe to log."""


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]  # empty unless it is a JSON object

    @property
    def summary(self) -> str:
        return f"HTTP {self.status}" + (", a redirect, which is not followed" * (300 <= self.status < 400))


def tls_context(
    settings: str, ca_file: Path | None, cert_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext:
    """`settings` names the files for the user."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password=b"")
    except OSError as error:
        raise UserError(f"Cannot load {settings} as PEM: {error}") from None
    return context


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def request(url: str, context: ssl.SSLContext, headers: dict[str, str], form: str | None = None) -> Answer:
    """A GET, or a POST of `form`. Raises NoAnswer."""
    address, deadline = urlsplit(url), time.monotonic() + 2 * TIMEOUT_S
    if form is not None:
        headers = headers | {"Content-Type": "application/x-www-form-urlencoded"}
    connection = (
        http.client.HTTPSConnection(address.netloc, timeout=TIMEOUT_S, context=context)
        if address.scheme == "https"
        else http.client.HTTPConnection(address.netloc, timeout=TIMEOUT_S)
    )
    target = address._replace(scheme="", netloc="").geturl()
    try:
        with closing(connection):
            connection.request("GET" if form is None else "POST", target, form, headers)
            with connection.getresponse() as response:
                text = bytearray()
                while len(text) <= MAX_ANSWER_BYTES and (piece := response.read1(2**16)):
                    text += piece
                    if time.monotonic() > deadline:
                        raise TimeoutError("timed out")
    except OSError as error:
        raise NoAnswer(getattr(error, "verify_message", None) or error.strerror or str(error)) from None
    except (http.client.HTTPException, ValueError):  # their text may quote a header
        raise NoAnswer("the exchange was not valid HTTP") from None
    if len(text) > MAX_ANSWER_BYTES and response.status == 200:
        return Answer(http.HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {})
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    return Answer(response.status, body if isinstance(body, dict) else {})
