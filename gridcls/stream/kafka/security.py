"""TLS and the login, as options for the client."""

import ssl
from typing import Any

from gridcls.config.kafka import Kafka
from gridcls.errors import UserError


def options(kafka: Kafka) -> dict[str, Any]:
    """Raises UserError if the password or a certificate cannot be had."""
    found: dict[str, Any] = {"security_protocol": kafka.security_protocol}
    if kafka.security_protocol.endswith("SSL"):
        try:
            found["ssl_context"] = context = ssl.create_default_context(cafile=kafka.ca_file)
            if kafka.cert_file:
                context.load_cert_chain(kafka.cert_file, kafka.key_file, password=b"")
        except OSError as error:
            raise UserError(f"Cannot load kafka.ca_file, cert_file or key_file as PEM: {error}") from None
    if kafka.security_protocol.startswith("SASL"):
        found |= {
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.username,
            "sasl_plain_password": _password(kafka),
        }
    return found


def _password(kafka: Kafka) -> str:
    if kafka.password:
        return kafka.password.get_secret_value()
    if not kafka.password_file:
        raise UserError(
            f"This command logs in to Kafka as {kafka.username!r}, and has no password. "
            "Set GRIDCLS_KAFKA__PASSWORD or kafka.password_file."
        )
    try:
        return kafka.password_file.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, UnicodeDecodeError):
        raise UserError(f"Cannot read kafka.password_file {kafka.password_file} as UTF-8 text.") from None
