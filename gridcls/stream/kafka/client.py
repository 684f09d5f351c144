"""Kafka clients with safe settings, and their start-up failures as messages for users."""

import contextlib
import logging
import ssl
from collections.abc import Iterator
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from gridcls.config.kafka import Kafka
from gridcls.errors import UserError

CONNECT_TIMEOUT_MS = 10_000

Client = TypeVar("Client", KafkaConsumer, KafkaProducer)


class Unreachable(UserError):
    """No broker answered. Unlike a refused login, this may mend by itself."""


class Missing(UserError):
    """A topic is not there yet."""


def closed_by(closing: contextlib.ExitStack, connection: Client) -> Client:
    """It is closed without waiting for a broker that may be dead. What matters was confirmed before."""
    if isinstance(connection, KafkaProducer):
        closing.callback(_abandon, connection)
    else:
        closing.callback(connection.close, autocommit=False, timeout_ms=1000)
    return connection


def _abandon(producer: KafkaProducer) -> None:
    try:
        producer.close(timeout=0)
    except errors.KafkaTimeoutError:
        # With messages unsent, `close` gives up half way. They must not go out later, after newer ones.
        producer._sender.force_close()
        producer._closed = True


def consumer(kafka: Kafka, group: str | None = None) -> KafkaConsumer:
    """It commits nothing by itself, and raises where an offset is missing rather than jump."""
    with _connecting(kafka) as common:
        return KafkaConsumer(
            **common,
            group_id=group,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_poll_records=20_000,
            # A fleet's burst should take few fetches. Larger ones leave tens of megabytes in the heap.
            max_partition_fetch_bytes=4 * 2**20,
            fetch_max_bytes=8 * 2**20,
            max_poll_interval_ms=kafka.max_poll_interval_ms,
            session_timeout_ms=kafka.session_timeout_ms,
            heartbeat_interval_ms=min(1000, kafka.session_timeout_ms // 4),
            metadata_max_age_ms=30_000,
            metrics_enabled=False,
        )


def producer(kafka: Kafka) -> KafkaProducer:
    with _connecting(kafka) as common:
        return KafkaProducer(
            **common,
            allow_auto_create_topics=False,
            compression_type="lz4",
            batch_size=256 * 1024,
            linger_ms=2,
            max_block_ms=CONNECT_TIMEOUT_MS,
            metrics_enabled=False,
        )


def ensure_topics(kafka: Kafka, topics: dict[str, dict[str, Any]]) -> None:
    """Creates those of `topics` that are missing, with the options given for each."""
    with _connecting(kafka) as common, contextlib.closing(KafkaAdminClient(**common)) as admin:
        present = set(admin.list_topics())
        for name in sorted(topics.keys() - present):
            try:
                with contextlib.suppress(errors.TopicAlreadyExistsError):
                    admin.create_topics({name: topics[name]})
                admin.wait_for_topics([name])
            except errors.AuthorizationError:
                raise UserError(
                    f"The topic {name} does not exist, and this user may not create it. "
                    f"Ask for it to be created, with {topics[name] or 'any settings'}."
                ) from None


class _Complaints(logging.Handler):
    """The client only logs why a connection failed, and then raises a bare timeout."""

    def __init__(self) -> None:
        super().__init__()
        self.causes: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.causes += [argument for argument in record.args or () if isinstance(argument, BaseException)]


@contextlib.contextmanager
def _connecting(kafka: Kafka) -> Iterator[dict[str, Any]]:
    common = {
        "bootstrap_servers": [server.strip() for server in kafka.bootstrap_servers.split(",")],
        "client_id": "gridcls",
        "bootstrap_timeout_ms": CONNECT_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 2000,
        **_security(kafka),
    }
    complaint, log = _Complaints(), logging.getLogger("kafka.net.manager")
    log.addHandler(complaint)
    try:
        yield common
    except (errors.KafkaError, OSError, ValueError) as error:
        causes = [*complaint.causes, error]
        if any(isinstance(cause, errors.SaslAuthenticationFailedError) for cause in causes):
            raise UserError(
                f"Kafka at {kafka.bootstrap_servers} refused the login of {kafka.username!r}. "
                "Check kafka.username, the password and kafka.sasl_mechanism."
            ) from None
        raise Unreachable(
            f"Cannot connect to Kafka at {kafka.bootstrap_servers} ({causes[0]}). "
            "Check that it runs, kafka.bootstrap_servers, kafka.security_protocol and the certificates."
        ) from None
    finally:
        log.removeHandler(complaint)


def _security(kafka: Kafka) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": kafka.security_protocol}
    if kafka.security_protocol.endswith("SSL"):
        try:
            options["ssl_context"] = context = ssl.create_default_context(cafile=kafka.ca_file)
            if kafka.cert_file:
                context.load_cert_chain(kafka.cert_file, kafka.key_file, password=b"")
        except OSError as error:
            raise UserError(f"Cannot load kafka.ca_file, cert_file or key_file as PEM: {error}") from None
    if kafka.security_protocol.startswith("SASL"):
        options |= {
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.username,
            "sasl_plain_password": _password(kafka),
        }
    return options


def _password(kafka: Kafka) -> str:
    if kafka.password:
        return kafka.password.get_secret_value()
    assert kafka.password_file  # the settings require one of the two
    try:
        return kafka.password_file.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, UnicodeDecodeError):
        raise UserError(f"Cannot read kafka.password_file {kafka.password_file} as UTF-8 text.") from None
