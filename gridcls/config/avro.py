"""The `[avro]` section."""

from pathlib import Path
from typing import Self

from pydantic import SecretStr, model_validator

from gridcls.config.credentials import url_problems
from gridcls.config.section import Section


class Avro(Section):
    """Where the schemas of [Avro messages](messages.md#avro) come from. Files go before the registry."""

    schemas: Path | None = None
    """A folder with `ID.avsc` for each schema id, or one schema's file for messages that carry no id."""
    registry_url: str | None = None
    """A schema registry with Confluent's API."""
    username: str | None = None
    """The user or API key, for basic authentication."""
    password: SecretStr | None = None
    """Its password. Give it as `GRIDCLS_AVRO__PASSWORD`, or use `password_file`."""
    password_file: Path | None = None
    """A file that holds the password."""
    token: SecretStr | None = None
    """A bearer token, in place of a user. Give it as `GRIDCLS_AVRO__TOKEN`, or use `token_file`."""
    token_file: Path | None = None
    """A file that holds the token. It is read at every request."""
    ca_file: Path | None = None
    """The registry's certificate authority, in PEM. By default, the system's."""
    cert_file: Path | None = None
    """The client certificate for mutual TLS, in PEM."""
    key_file: Path | None = None
    """Its private key, in PEM, without a passphrase."""

    @model_validator(mode="after")
    def _credentials_fit_the_registry(self) -> Self:
        problems = url_problems("registry_url", self.registry_url)
        has_token, has_tls = self.token or self.token_file, self.ca_file or self.cert_file
        if self.schemas and self.registry_url and self.schemas.suffix == ".avsc":
            problems.append("beside registry_url, schemas must be a folder")
        if (self.username or has_token) and not self.registry_url:
            problems.append("a login would go unused: set registry_url")
        if has_tls and not (self.registry_url or "").lower().startswith("https:"):
            problems.append("certificates would go unused: set registry_url to an https address")
        if (self.password or self.password_file) and not self.username:
            problems.append("a password needs username")
        if self.username and has_token:
            problems.append("give username or a token, not both")
        if self.key_file and not self.cert_file:
            problems.append("key_file needs cert_file")
        if problems:
            raise ValueError("; ".join(problems))
        return self
