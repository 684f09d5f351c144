"""Tokens for OAUTHBEARER: from a token endpoint by client credentials (RFC 6749, 4.4), or from a file."""

import logging
import re
import threading
import time
from urllib.parse import quote_plus, urlencode

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from gridcls import http_client
from gridcls.config.credentials import is_token, secret
from gridcls.config.kafka import OAuth
from gridcls.errors import UserError

log = logging.getLogger(__name__)

# The client logs in again at 85 to 95 % of a token's life, and must then be given a newer one.
RENEW_AT = 0.75
_UNSTATED_LIFE_S = 60.0
_RETRY_S = 5.0


class NoToken(UserError):
    """There is none just now. Unlike refused credentials, this may mend by itself."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One for all the clients of a process, each of which calls it from a thread of its own."""

    def __init__(self, oauth: OAuth) -> None:
        self.settings, self._lock = oauth, threading.Lock()
        self._context = http_client.tls_context("kafka.oauth.ca_file", oauth.ca_file)
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0
        if oauth.token_url:
            self._login()

    def token(self) -> str:
        """For the client, which hands on to its caller whatever is raised here."""
        try:
            return self.current()
        except UserError as error:
            raise errors.KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self.settings.extensions

    def current(self) -> str:
        """Raises NoToken, or UserError if the credentials are refused."""
        if self.settings.token_file:
            return self._from_file()
        with self._lock:
            if (asked_at := time.time()) >= self._renew_at:
                try:
                    self._token, life_s = self._from_endpoint()
                    self._renew_at, self._expires_at = asked_at + RENEW_AT * life_s, asked_at + life_s
                except UserError as error:
                    if time.time() >= self._expires_at:
                        raise
                    log.warning("%s The last token is used until it expires.", error)
                    self._renew_at = min(time.time() + _RETRY_S, self._expires_at)
            return self._token

    def renew(self) -> None:
        """The next login asks for a new token, in case this one was revoked."""
        self._renew_at = 0.0

    def _from_file(self) -> str:
        try:
            token = secret(None, self.settings.token_file, "kafka.oauth.token").strip()
        except UserError as error:
            raise NoToken(str(error)) from None
        if not is_token(token):
            raise NoToken(f"kafka.oauth.token_file {self.settings.token_file} must hold one token alone.")
        return token

    def _login(self) -> str:
        oauth = self.settings
        password = secret(oauth.client_secret, oauth.client_secret_file, "kafka.oauth.client_secret")
        return http_client.basic(quote_plus(oauth.client_id or ""), quote_plus(password))

    def _from_endpoint(self) -> tuple[str, float]:
        """The token, and for how long it is valid."""
        oauth, where = self.settings, f"The token endpoint {self.settings.token_url}"
        asked = {"grant_type": "client_credentials", "scope": oauth.scope, "audience": oauth.audience}
        form = urlencode({key: value for key, value in asked.items() if value})
        headers = {"Authorization": self._login(), "Accept": "application/json"}
        try:
            answer = http_client.request(oauth.token_url or "", self._context, headers, form)
        except http_client.NoAnswer as error:
            raise NoToken(
                f"{where} does not answer ({error}). Check kafka.oauth.token_url and ca_file."
            ) from None
        if answer.status in (400, 401, 403):
            # Only a standard code is quoted, as a server's own words may repeat what it was sent.
            code = re.fullmatch(
                r"(invalid|unauthorized|unsupported|access)_[a-z_]{1,12}", str(answer.body.get("error"))
            )
            raise UserError(
                f"{where} refused the client {oauth.client_id!r} ({code[0] if code else answer.summary}). "
                "Check kafka.oauth.client_id, the client secret, scope and audience."
            )
        token = answer.body.get("access_token")
        if answer.status != 200 or not isinstance(token, str) or not is_token(token):
            raise NoToken(f"{where} gave no token ({answer.summary}). Check kafka.oauth.token_url.")
        stated = re.fullmatch(r"\d{1,9}(\.\d+)?", str(answer.body.get("expires_in")))
        return token, float(stated[0]) if stated else _UNSTATED_LIFE_S


_providers: list[Tokens] = []


def tokens(oauth: OAuth) -> Tokens:
    """Raises UserError if the client secret or the certificate cannot be had."""
    if not _providers or _providers[0].settings != oauth:
        _providers[:] = [Tokens(oauth)]
    return _providers[0]
