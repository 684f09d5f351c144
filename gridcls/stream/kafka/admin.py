"""Creates topics, checks the settings of those that exist, and looks up their ids."""

import logging
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from gridcls.config.kafka import Kafka
from gridcls.errors import UserError
from gridcls.stream.kafka import topics

log = logging.getLogger(__name__)

_REPLICAS = 3


def create(admin: KafkaAdminClient, kafka: Kafka, name: str, options: dict[str, Any]) -> None:
    replicas = kafka.replication_factor or _default_replicas(admin)
    configs = topics.configs(kafka, name)
    request = {name: {"replication_factor": replicas, "configs": configs} | options}
    (answer,) = admin.create_topics(request, raise_errors=False)["topics"]
    error = errors.for_code(answer["error_code"])
    if error in (errors.NoError, errors.TopicAlreadyExistsError):
        admin.wait_for_topics([name])
        return
    if issubclass(error, errors.RetriableError):
        raise error(answer["error_message"])
    wanted = ", ".join(f"{key}={value}" for key, value in (options | configs).items()) or "any settings"
    if issubclass(error, errors.AuthorizationError):
        raise UserError(
            f"The topic {name} does not exist, and this user may not create it. "
            f"Ask for it to be created, with {wanted}."
        )
    raise UserError(
        f'Kafka refused to create the topic {name}: "{answer["error_message"]}" ({error.__name__}). '
        f"It was asked for {wanted}. Change kafka.topic_configs or kafka.replication_factor, "
        "or create the topic by hand."
    )


def _default_replicas(admin: KafkaAdminClient) -> int:
    """Kafka's own default is one copy, which stops gridcls whenever that broker is down."""
    brokers = len(admin.describe_cluster()["brokers"])
    return min(brokers, _REPLICAS) if brokers > 1 else -1


def check(admin: KafkaAdminClient, kafka: Kafka, names: list[str]) -> None:
    """Raises UserError with every setting that would lose or block what gridcls writes to its own topics."""
    if not (names := [name for name in names if topics.role(kafka, name)]):
        return
    resources = [ConfigResource("TOPIC", name) for name in names]
    try:
        described = admin.describe_configs(resources, config_filter="all").get("topic", {})
    except (errors.IncompatibleBrokerVersion, errors.UnsupportedVersionError):
        described = {}
    problems = []
    for name in names:
        # The client gives no settings, and no error, where the broker has refused to show them.
        if actual := {key: config["value"] for key, config in described.get(name, {}).items()}:
            problems += [f"\n  {name}: {problem}" for problem in topics.problems(kafka, name, actual)]
        else:
            log.warning("The settings of %s are unchecked: that needs the right DescribeConfigs.", name)
    if problems:
        raise UserError(f"Correct these topics, as with kafka-configs.sh --alter:{''.join(problems)}")


def topic_ids(admin: KafkaAdminClient, names: list[str]) -> dict[str, str]:
    """A topic that is made anew gets another id. Missing topics have none, nor any before Kafka 2.8."""
    described = admin.describe_topics(names)
    return {t["name"]: str(t["topic_id"]) for t in described if not t["error_code"] and t.get("topic_id")}
