"""The `[kafka]` section."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from gridcls.config.credentials import url_problems
from gridcls.config.section import Section

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]


def _dotted(table: object) -> object:
    """TOML reads `segment.bytes = 1` as a table in a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, object] = {}
    for key, value in table.items():
        inner = _dotted(value)
        flat |= (
            {f"{key}.{name}": own for name, own in inner.items()} if isinstance(inner, dict) else {key: inner}
        )
    return flat


Configs = Annotated[dict[str, str | int | float], BeforeValidator(_dotted)]


class TopicConfigs(Section):
    """Kafka settings for the topics that gridcls creates, on top of [its own](kafka.md#topics).

    An example is `models = { segment.bytes = 104857600 }`. The value `""` leaves a setting to the broker.
    """

    events: Configs = Field(default_factory=dict)
    """For `kafka.events_topic`."""
    incidents: Configs = Field(default_factory=dict)
    """For `kafka.incidents_topic`."""
    checkpoints: Configs = Field(default_factory=dict)
    """For `GROUP-checkpoints`."""
    reports: Configs = Field(default_factory=dict)
    """For `GROUP-reports`."""
    models: Configs = Field(default_factory=dict)
    """For `GROUP-models`."""


class OAuth(Section):
    """Where the tokens of an `OAUTHBEARER` login come from: `token_url` or `token_file`."""

    token_url: str | None = None
    """The endpoint that gives tokens for client credentials."""
    client_id: str | None = None
    """The OAuth client."""
    client_secret: SecretStr | None = None
    """Its secret. Give it as `GRIDCLS_KAFKA__OAUTH__CLIENT_SECRET`, or use `client_secret_file`."""
    client_secret_file: Path | None = None
    """A file that holds the secret."""
    scope: str | None = None
    """The scopes to ask for, separated by spaces."""
    audience: str | None = None
    """The audience to ask for, where the endpoint needs one."""
    ca_file: Path | None = None
    """The certificate authority of the endpoint, in PEM. By default, the system's."""
    token_file: Path | None = None
    """A file with a token that another program renews. It is read at every login."""
    extensions: dict[str, str] = Field(default_factory=dict)
    """SASL extensions, such as Confluent Cloud's `logicalCluster` and `identityPoolId`."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        problems = url_problems("token_url", self.token_url)
        if self.token_url and self.token_file:
            problems.append("give token_url or token_file, not both")
        if bool(self.token_url) != bool(self.client_id):
            problems.append("token_url and client_id need each other")
        if problems:
            raise ValueError("; ".join(problems))
        return self


class Kafka(Section):
    """The broker, the topics and the credentials."""

    bootstrap_servers: str = Field("localhost:9092", pattern=r"^[^,\s]+(\s*,\s*[^,\s]+)*$")
    """Brokers as `host:port`, separated by commas."""
    topic: Name = "grid-measurements"
    """The topic that carries the measurements."""
    more_topics: list[Name] = Field(default_factory=list)
    """Further input topics, such as one for each device."""
    events_topic: Name = "gridcls-events"
    """Where events are published."""
    incidents_topic: Name | Literal[""] | None = None
    """Where incidents are published. By default `GROUP-incidents`; `""` publishes none."""
    group: Name = "gridcls"
    """The consumer group. It also names the internal topics, so give each installation its own."""
    replication_factor: int | None = Field(None, ge=1, le=32767)
    """Replicas of each topic that gridcls creates. By default 3, or as many as there are brokers."""
    topic_configs: TopicConfigs = TopicConfigs()
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "lz4"
    """The codec for every message that gridcls produces. Azure Event Hubs needs `none`."""
    checkpoint_interval_s: float = Field(30.0, gt=0)
    """How often a worker writes a checkpoint and commits. A restart repeats at most this much work."""
    max_poll_interval_ms: int = Field(300_000, ge=1000)
    """How long the broker waits for a stalled worker before reassigning its partitions."""
    session_timeout_ms: int = Field(15_000, ge=500)
    """How long the broker waits for a dead worker before reassigning its partitions."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """`SSL` and `SASL_SSL` encrypt, and verify the broker's certificate and name."""
    ca_file: Path | None = None
    """The certificate authority to trust, in PEM. By default, the system's."""
    cert_file: Path | None = None
    """The client certificate for mutual TLS, in PEM."""
    key_file: Path | None = None
    """Its private key, in PEM, without a passphrase."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"] = (
        "SCRAM-SHA-512"
    )
    """How to log in."""
    username: str | None = None
    """The user, for `PLAIN` and SCRAM."""
    password: SecretStr | None = None
    """The SASL password. Give it as `GRIDCLS_KAFKA__PASSWORD`, or use `password_file`.

    Only commands that connect to Kafka need it.
    """
    password_file: Path | None = None
    """A file that holds the SASL password."""
    oauth: OAuth = OAuth()
    kerberos_service_name: str = Field("kafka", min_length=1)
    """For `GSSAPI`: the first part of the brokers' principals."""

    @property
    def input_topics(self) -> list[str]:
        return list(dict.fromkeys([self.topic, *self.more_topics]))

    @model_validator(mode="after")
    def _credentials_fit_the_protocol(self) -> Self:
        problems = []
        sasl, tls = self.security_protocol.startswith("SASL"), self.security_protocol.endswith("SSL")
        by_password = self.sasl_mechanism not in ("OAUTHBEARER", "GSSAPI")
        has_user = self.username or self.password or self.password_file
        has_tokens = bool(self.oauth.token_url or self.oauth.token_file)
        if has_tokens != (self.sasl_mechanism == "OAUTHBEARER"):
            problems.append("sasl_mechanism OAUTHBEARER and oauth.token_url or token_file need each other")
        elif sasl and by_password and not self.username:
            problems.append(f"{self.security_protocol} needs username")
        if has_user and not by_password:
            problems.append(f"{self.sasl_mechanism} takes no username or password: remove them")
        if not sasl and (has_user or not by_password):
            problems.append("a login would go unused: set security_protocol to SASL_SSL")
        if not tls and (self.ca_file or self.cert_file or self.key_file):
            problems.append("certificates would go unused: set security_protocol to SSL or SASL_SSL")
        if self.key_file and not self.cert_file:
            problems.append("key_file needs cert_file")
        if self.events_topic in self.input_topics:
            problems.append("events_topic is also an input topic: give it another name")
        if self.incidents_topic in (self.events_topic, *self.input_topics):
            problems.append(
                "incidents_topic is also the events topic or an input topic: give it another name"
            )
        if problems:
            raise ValueError("; ".join(problems))
        return self
