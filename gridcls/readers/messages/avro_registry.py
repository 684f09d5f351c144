"""A schema registry with Confluent's API: the text of a schema and of those that it refers to."""

from typing import Any
from urllib.parse import quote

from gridcls import http_client
from gridcls.config.avro import Avro
from gridcls.config.credentials import is_token, secret
from gridcls.errors import UserError
from gridcls.readers.names import shown

MAX_REFERENCES = 64


class RegistryDown(UserError):
    """Nothing can be said of a schema just now, so its messages have to wait."""


class Registry:
    def __init__(self, avro: Avro, url: str) -> None:
        """Raises UserError if a secret or a certificate cannot be had."""
        self._avro, self._url = avro, url.rstrip("/")
        files = avro.ca_file, avro.cert_file, avro.key_file
        self._context = http_client.tls_context("avro.ca_file, cert_file or key_file", *files)
        self._headers()

    def texts(self, number: int) -> list[str]:
        """The schema first. Raises RegistryDown, or ValueError if the registry says that there is none."""
        answers, seen = [self._get(f"schemas/ids/{number}")], set()
        for answer in answers:
            if (kind := answer.get("schemaType") or "AVRO") != "AVRO":
                raise ValueError(f"its type is {shown(kind)}, and only Avro is read")
            try:
                paths = [
                    f"subjects/{quote(one['subject'], safe='')}/versions/{one['version']:d}"
                    for one in answer.get("references") or ()
                ]
            except (LookupError, TypeError, ValueError):
                raise ValueError("its references lack a subject or a version") from None
            for path in paths:
                if path not in seen:
                    seen.add(path)
                    if len(seen) > MAX_REFERENCES:
                        raise ValueError(f"it refers to over {MAX_REFERENCES} other schemas")
                    answers.append(self._get(path))
        return [answer["schema"] for answer in answers]

    def _get(self, path: str) -> dict[str, Any]:
        where = f"The schema registry at {self._url}"
        try:
            answer = http_client.request(f"{self._url}/{path}", self._context, self._headers())
        except http_client.NoAnswer as error:
            raise RegistryDown(
                f"{where} does not answer ({error}). Check that it runs, avro.registry_url and avro.ca_file."
            ) from None
        except UserError as error:  # a secret's file is being replaced
            raise RegistryDown(str(error)) from None
        if answer.status == 200 and isinstance(answer.body.get("schema"), str):
            return answer.body
        # A proxy with nothing behind it says 404 too, as does a wrong path. Those lack the registry's code.
        if answer.status == 404 and answer.body.get("error_code") in range(40400, 40500):
            raise ValueError(f"the registry has no {path}")
        if answer.status == 413:
            raise ValueError("it is too long")
        if answer.status in (401, 403):
            raise RegistryDown(
                f"{where} refused the login ({answer.summary}). "
                "Check avro.username and its password, or the token."
            )
        raise RegistryDown(f"{where} gave no schema ({answer.summary}). Check it, and avro.registry_url.")

    def _headers(self) -> dict[str, str]:
        avro, headers = self._avro, {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if avro.username:
            password = secret(avro.password, avro.password_file, "avro.password")
            headers["Authorization"] = http_client.basic(avro.username, password)
        elif avro.token or avro.token_file:
            if not is_token(token := secret(avro.token, avro.token_file, "avro.token").strip()):
                raise UserError("avro.token or token_file must hold one token alone.")
            headers["Authorization"] = f"Bearer {token}"
        return headers
