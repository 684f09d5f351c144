"""TLS and logins, on Apache Kafka."""

import base64
import ssl
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.net.transport import KafkaSSLTransport

from gridcls.config.kafka import Kafka, OAuth
from gridcls.config.load import validate
from gridcls.errors import UserError
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.kafka import client, oauth, security, topics
from gridcls.stream.kafka.publish import publish
from tests.http_server import HttpServer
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


SECRET = "hunter2+/:"


def by_token(broker, **settings):
    kafka = login(broker, sasl_mechanism="OAUTHBEARER", oauth=settings)
    del kafka["username"]
    return kafka


def token_endpoint(broker, life_s, issued):
    def answer(request):
        if request.login != "Basic " + base64.b64encode(b"monitor:hunter2%2B%2F%3A").decode():
            return 401, {"error": "invalid_client", "error_description": f"not {request.login}"}
        issued.append(broker.token(life_s))
        return 200, {"access_token": issued[-1], "token_type": "Bearer", "expires_in": life_s}

    return HttpServer(answer, broker.folder)


def credentials(broker, endpoint, **more):
    given = {"token_url": f"{endpoint.url}/token", "client_id": "monitor", "ca_file": str(broker.ca_file)}
    return by_token(broker, **given | more)


def test_the_daemon_renews_its_token_and_outlasts_an_outage_of_the_endpoint(secure, tmp_path):
    issued, fleet = [], Fleet(sources=1, interval_s=None)
    fleet.inject("fault_lll", fleet.start_ns + 10 * SECOND, severity=1)
    with token_endpoint(secure, 5, issued) as endpoint, Site(tmp_path, secure) as site:
        plain = site.settings
        site.publish(fleet.blocks(2))
        site.configure(kafka=credentials(secure, endpoint, scope="kafka read"))
        daemon = site.start(env={"GRIDCLS_KAFKA__OAUTH__CLIENT_SECRET": SECRET})
        site.wait_for(lambda: daemon.metric("gridcls_messages_total") and len(issued) > 1, "a second token")
        endpoint.stop()
        site.wait_for(lambda: "/token does not answer" in daemon.log, "the outage to be named")
        site.wait_for(lambda: daemon.metric("gridcls_broker_up") == 0, "the last token to expire")
        endpoint.start()
        publish(fleet.blocks(18), plain, "arrow", 2)
        site.wait_for(site.closed_events, "the event")
        daemon.kill()
    assert {request.form for request in endpoint.requests} == {
        "grant_type=client_credentials&scope=kafka+read"
    }
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert not [text for text in ("hunter2", *issued) if text.encode() in written]


def test_a_token_is_shared_renewed_early_and_kept_while_the_endpoint_fails(secure, monkeypatch):
    issued, now = [], [time.time()]
    with token_endpoint(secure, 100, issued) as endpoint:
        settings = OAuth(**credentials(secure, endpoint, client_secret=SECRET)["oauth"])
        monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda: now[0]))

        def after(seconds):
            now[0] += seconds
            return issued.index(oauth.tokens(settings).current())

        assert [after(0), after(70), after(10)] == [0, 0, 1]
        endpoint.answer = lambda _: (503, b"")
        assert [after(80), after(1), after(18)] == [1, 1, 1]
        assert len(endpoint.requests) == 4
        with pytest.raises(oauth.NoToken, match="HTTP 503"):
            after(2)


def test_refused_credentials_and_a_refused_token_are_named_without_secrets(secure, monkeypatch):
    monkeypatch.setattr(client, "CONNECT_TIMEOUT_MS", 500)
    for secret, life_s, said in [
        ("hunter2-wrong", 60, r"refused the client 'monitor' \(invalid_client\)"),
        (SECRET, -60, "refused the token of the client 'monitor'"),
    ]:
        with token_endpoint(secure, life_s, []) as endpoint, pytest.raises(UserError, match=said) as refusal:
            client.consumer(Kafka(**credentials(secure, endpoint, client_secret=secret)))
        assert not isinstance(refusal.value, client.Unreachable)
        assert not [text for text in ("hunter2", "Basic", "eyJ") if text in str(refusal.value)]


def test_the_secret_goes_to_no_redirect_proxy_or_untrusted_endpoint(secure, monkeypatch):
    with (
        HttpServer(lambda _: (200, {})) as other,
        HttpServer(lambda _: (307, b"", ("Location", other.url)), secure.folder) as endpoint,
    ):
        monkeypatch.setenv("https_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(client.Unreachable, match="a redirect, which is not followed"):
            client.consumer(Kafka(**credentials(secure, endpoint, client_secret=SECRET)))
        with pytest.raises(client.Unreachable, match="certificate"):
            client.consumer(Kafka(**credentials(secure, endpoint, client_secret=SECRET, ca_file=None)))
    assert (len(endpoint.requests), other.requests) == (1, [])


def test_a_token_file_is_read_at_every_login(secure, tmp_path, monkeypatch):
    file = tmp_path / "token"
    site = Site(tmp_path, secure, kafka=by_token(secure, token_file=str(file)))
    with monkeypatch.context() as patch:
        patch.setattr(client, "CONNECT_TIMEOUT_MS", 500)
        with pytest.raises(client.Unreachable, match=r"Cannot read kafka\.oauth\.token_file"):
            client.consumer(site.settings.kafka)
        file.write_text(secure.token(-60))
        with pytest.raises(client.Unreachable, match="refused the token in"):
            client.consumer(site.settings.kafka)
    file.write_text(secure.token(600) + "\n")
    assert site.publish(Fleet(sources=1).blocks(2)) == (60, 2)


def test_gssapi_without_its_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    with pytest.raises(UserError, match="extra `kerberos`"):
        security.options(Kafka(security_protocol="SASL_SSL", sasl_mechanism="GSSAPI"))


@pytest.mark.parametrize(
    ("kafka", "said"),
    [
        ({}, "need each other"),
        ({"oauth": {"token_file": "t"}, "username": "u"}, "takes no username"),
        ({"oauth": {"token_file": "t"}, "security_protocol": "SSL"}, "would go unused"),
        ({"oauth": {"token_url": "https://u:hunter2@localhost/", "client_id": "c"}}, "holds a login"),
        ({"oauth": {"token_url": "file:///hunter2", "client_id": "c"}}, "must be an address"),
        ({"oauth": {"token_file": "t", "client_secret": 2222}}, "client_secret: "),
    ],
)
def test_a_login_that_cannot_work_is_refused_in_the_config(kafka, said):
    kafka = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"} | kafka
    with pytest.raises(UserError, match=said) as refusal:
        validate({"kafka": kafka})
    assert "hunter2" not in str(refusal.value)
