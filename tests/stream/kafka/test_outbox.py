"""The incidents topic, on a broker that checks rights."""

import json
from contextlib import closing

from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from tests.grids import Recording, with_sag
from tests.sites import Site

CHECKS_RIGHTS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


def allow(broker, topic, operation):
    """Once a topic has a rule, all that no rule allows is refused."""
    rule = ACL("User:*", "*", operation, ACLPermissionType.ALLOW, ResourcePattern(ResourceType.TOPIC, topic))
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        assert not admin.create_acls([rule])["failed"]


def test_events_go_on_while_the_incidents_topic_is_refused_and_its_messages_wait(new_broker, tmp_path):
    with (
        new_broker(settings=CHECKS_RIGHTS) as broker,
        Site(tmp_path, broker, signal={"channels": Recording(1).channels}) as site,
    ):
        topic = f"{site.settings.kafka.group}-incidents"
        broker.create_topic(topic, 1)
        allow(broker, topic, ACLOperation.READ)
        daemon = site.start()
        site.publish([with_sag(30, 10, 11, 0.3).block()])
        site.wait_for(lambda: f"not being published to {topic}" in daemon.log, "the warning")
        assert "Grant it Write" in daemon.log
        site.publish([with_sag(90, 70, 71, 0.3, source="oak").block()])
        site.wait_for(lambda: len({one["id"] for one in site.published()}) == 2, "both events")
        assert (daemon.stop(), site.published(topic)) == (0, [])
        assert site.json("status")["unpublished_incidents"]

        allow(broker, topic, ACLOperation.WRITE)
        site.start()
        stored = [json.loads(line) for line in site("incidents", "--json").stdout.splitlines()]
        site.wait_for(lambda: all(one in site.published(topic) for one in stored), "both incidents")
        assert len(stored) == 2
