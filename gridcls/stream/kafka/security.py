"""TLS and the login, as options for the client."""

import importlib
from typing import Any

from kafka import errors
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.gssapi import SaslMechanismGSSAPI

from gridcls.config.credentials import secret
from gridcls.config.kafka import Kafka
from gridcls.errors import UserError
from gridcls.http_client import tls_context
from gridcls.stream.kafka import oauth


class NoTicket(errors.KafkaConnectionError):  # type: ignore[misc]
    """Kerberos gave none for the broker. To the client that is a connection to try again."""


class _Kerberos(SaslMechanismGSSAPI):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        try:
            super().__init__(**config)
        except importlib.import_module("gssapi.exceptions").GSSError as error:
            raise NoTicket(str(error).rpartition("): ")[2]) from None


def options(kafka: Kafka) -> dict[str, Any]:
    """Raises UserError if a secret, a certificate or a library cannot be had. It connects to nothing."""
    found: dict[str, Any] = {"security_protocol": kafka.security_protocol}
    if kafka.security_protocol.endswith("SSL"):
        files = kafka.ca_file, kafka.cert_file, kafka.key_file
        found["ssl_context"] = tls_context("kafka.ca_file, cert_file or key_file", *files)
    if kafka.security_protocol.startswith("SASL"):
        found |= {"sasl_mechanism": kafka.sasl_mechanism} | _login(kafka)
    return found


def _login(kafka: Kafka) -> dict[str, Any]:
    if kafka.sasl_mechanism == "OAUTHBEARER":
        return {"sasl_oauth_token_provider": oauth.tokens(kafka.oauth)}
    if kafka.sasl_mechanism == "GSSAPI":
        try:
            importlib.import_module("gssapi")
        except (ImportError, OSError):
            raise UserError(
                "A GSSAPI login needs the package gssapi and the system's Kerberos libraries. "
                "Install gridcls with its extra `kerberos`, as in `pip install '.[kerberos]'`."
            ) from None
        register_sasl_mechanism("GSSAPI", _Kerberos, overwrite=True)
        return {"sasl_kerberos_service_name": kafka.kerberos_service_name}
    password = secret(kafka.password, kafka.password_file, "kafka.password")
    return {"sasl_plain_username": kafka.username, "sasl_plain_password": password}
