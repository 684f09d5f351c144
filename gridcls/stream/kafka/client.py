"""Kafka clients with safe settings, and their start-up failures as messages for users."""

import contextlib
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.net.compat import KafkaNetClient

from gridcls.config.kafka import Kafka
from gridcls.config.settings import Limits
from gridcls.errors import UserError
from gridcls.stream.kafka import admin, fetcher, oauth, responses, security, topics
from gridcls.stream.kafka.diagnosis import Unreachable, diagnose

CONNECT_TIMEOUT_MS = 10_000

Client = TypeVar("Client", KafkaConsumer, KafkaProducer)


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


def consumer(
    kafka: Kafka, group: str | None = None, message_bytes: int = Limits().message_bytes
) -> KafkaConsumer:
    """It commits nothing by itself, and raises where an offset is missing rather than jump."""
    connection = _connect(
        KafkaConsumer,
        kafka,
        group_id=group,
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        # Range gives the first partition of every topic to one worker. The client offers both by default,
        # so a group that has workers of release 0.1 in it agrees on this one too.
        partition_assignment_strategy=[RoundRobinPartitionAssignor],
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
    fetcher.limit(connection, message_bytes)
    return connection


def producer(kafka: Kafka) -> KafkaProducer:
    return _connect(
        KafkaProducer,
        kafka,
        allow_auto_create_topics=False,
        compression_type=None if kafka.compression == "none" else kafka.compression,
        batch_size=256 * 1024,
        linger_ms=2,
        max_block_ms=CONNECT_TIMEOUT_MS,
        metrics_enabled=False,
    )


def admin_client(kafka: Kafka) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, kafka, request_timeout_ms=topics.TIMEOUT_MS)


def ensure_topics(kafka: Kafka, wanted: dict[str, dict[str, Any]]) -> None:
    """Creates the topics that are missing, with the options given for each, and checks gridcls's own."""
    with contextlib.closing(admin_client(kafka)) as connection:
        try:
            for name in sorted(wanted.keys() - set(connection.list_topics())):
                admin.create(connection, kafka, name, wanted[name])
            admin.check(connection, kafka, sorted(wanted))
        except errors.KafkaError as error:
            raise Unreachable(f"Kafka failed while {', '.join(wanted)} was set up ({error}).") from None


def _connect(kind: Any, kafka: Kafka, **options: Any) -> Any:
    secured = security.options(kafka)
    if tokens := secured.get("sasl_oauth_token_provider"):
        try:
            tokens.current()  # the client would only time out
        except oauth.NoToken as error:
            raise Unreachable(str(error)) from None
    # A client that fails to start leaves its thread and sockets open, and the daemon tries for ever.
    with contextlib.ExitStack() as on_failure:

        def network(**configs: Any) -> KafkaNetClient:
            net = on_failure.enter_context(contextlib.closing(KafkaNetClient(**configs)))
            if kind is KafkaConsumer:
                responses.read_in_place(net)
            return net

        try:
            connection = kind(
                bootstrap_servers=[server.strip() for server in kafka.bootstrap_servers.split(",")],
                client_id="gridcls",
                bootstrap_timeout_ms=CONNECT_TIMEOUT_MS,
                reconnect_backoff_max_ms=2000,
                kafka_client=network,
                **secured,
                **options,
            )
        except (errors.KafkaError, OSError, ValueError) as error:
            raise diagnose(kafka, secured, error) from None
        on_failure.pop_all()
        return connection
