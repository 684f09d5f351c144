"""TLS and logins, on Apache Kafka."""

import ssl
import threading
import time
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.net.transport import KafkaSSLTransport

from gridcls.errors import UserError
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.kafka import client, topics
from tests.sites import Site
from tools.process import wait_for

ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
    "super.users": "User:ANONYMOUS",
}


@pytest.fixture(scope="module")
def secure(new_broker):
    with new_broker(secure=True, settings=ACLS) as broker:
        yield broker


def login(broker, **more):
    return {
        "bootstrap_servers": broker.sasl_address,
        "security_protocol": "SASL_SSL",
        "ca_file": str(broker.ca_file),
        "username": broker.username,
    } | more


def test_the_daemon_runs_over_tls_with_scram_and_keeps_the_password_to_itself(secure, tmp_path):
    (tmp_path / "secret").write_text(secure.password + "\n")
    with Site(tmp_path / "site", secure, kafka=login(secure, password_file=str(tmp_path / "secret"))) as site:
        fleet = Fleet(sources=1, interval_s=None)
        fleet.inject("fault_lll", fleet.start_ns + 10 * SECOND, severity=1)
        site.publish(fleet.blocks(20))
        daemon = site.start(env={"GRIDCLS_KAFKA__PASSWORD": secure.password})
        site.wait_for(site.closed_events, "the event")
        assert daemon.stop() == 0
    files = [file for file in site.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if secure.password.encode() in file.read_bytes()]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_the_other_logins_work(secure, tmp_path, mechanism):
    site = Site(tmp_path, secure, kafka=login(secure, password=secure.password, sasl_mechanism=mechanism))
    assert site.publish(Fleet(sources=1).blocks(2)) == (60, 2)


def test_a_wrong_password_is_a_clear_error_without_the_secret(secure, tmp_path):
    site = Site(tmp_path, secure, kafka=login(secure, password="hunter2-wrong"))
    done = site("run", ok=False, env={"GRIDCLS_METRICS__PORT": "0"})
    assert "refused the login of 'gridcls'" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_refused_login_is_named_when_the_client_loses_the_answer(secure, tmp_path, monkeypatch, mechanism):
    receive = KafkaSSLTransport._sock_recv

    def late(transport):  # as on a busy machine: the refusal and the hang-up are read together
        time.sleep(0.05)
        return receive(transport)

    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", late)
    monkeypatch.setattr(client, "CONNECT_TIMEOUT_MS", 1000)
    kafka = Site(tmp_path, secure, kafka=login(secure, password="x", sasl_mechanism=mechanism)).settings.kafka
    before = set(threading.enumerate())
    with pytest.raises(UserError, match="refused the login of 'gridcls'"):
        client.consumer(kafka)
    assert set(threading.enumerate()) <= before  # the daemon may try thousands of times


def test_only_commands_that_use_kafka_ask_for_the_password(secure, tmp_path):
    site = Site(tmp_path, secure, kafka=login(secure))
    refusal = site("run", ok=False).stderr
    assert "GRIDCLS_KAFKA__PASSWORD" in refusal
    assert "Metrics are at" not in refusal
    site("events")


def test_strict_x509_names_the_extension_that_the_ca_lacks(secure, tmp_path, monkeypatch):
    def strict(cafile):  # as in Python 3.13
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cafile)
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    site = Site(tmp_path, secure, kafka=login(secure, password=secure.password))
    client.consumer(site.settings.kafka).close()

    monkeypatch.setattr(client, "CONNECT_TIMEOUT_MS", 500)
    site.configure(kafka={"ca_file": str(secure.folder / "plain-ca.crt")})
    with pytest.raises(client.Unreachable, match="CA certificate lacks the keyUsage extension"):
        client.consumer(site.settings.kafka)


def test_a_topic_whose_settings_are_hidden_is_used_until_it_refuses_a_message(secure, tmp_path):
    with Site(tmp_path, secure, kafka=login(secure, password=secure.password)) as site:
        name = topics.checkpoints(site.settings.kafka)
        secure.create_topic(name, configs={"cleanup.policy": "compact", "max.message.bytes": "500"})
        topic = ResourcePattern(ResourceType.TOPIC, name)
        rights = [
            ACL("User:gridcls", "*", operation, ACLPermissionType.ALLOW, topic)
            for operation in (ACLOperation.READ, ACLOperation.WRITE)
        ]
        with closing(KafkaAdminClient(bootstrap_servers=secure.address)) as admin:
            admin.create_acls(rights)
            wait_for(lambda: admin.describe_acls(rights[-1])[0], "the rights to apply")
        site.publish(Fleet(sources=1).blocks(20), partitions=1)
        log = site("run", ok=False, env={"GRIDCLS_METRICS__PORT": "0"}).stderr
    assert f"The settings of {name} are unchecked" in log
    assert "Raise max.message.bytes" in log


def test_mutual_tls_needs_the_client_certificate_and_a_trusted_broker(secure, tmp_path, monkeypatch):
    tls = {"bootstrap_servers": secure.tls_address, "security_protocol": "SSL"}
    trust = {"ca_file": str(secure.ca_file)}
    own = {"cert_file": str(secure.cert_file), "key_file": str(secure.key_file)}
    assert Site(tmp_path, secure, kafka=tls | trust | own).publish(Fleet(sources=1).blocks(2)) == (60, 2)

    monkeypatch.setattr(client, "CONNECT_TIMEOUT_MS", 2000)
    for half in (trust, own):
        with pytest.raises(client.Unreachable, match="certificates"):
            client.consumer(Site(tmp_path, secure, kafka=tls | half).settings.kafka)
