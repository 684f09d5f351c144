"""TLS and logins, on Apache Kafka."""

import pytest

from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet
from gridcls.stream.kafka import client
from tests.sites import Site


@pytest.fixture(scope="module")
def secure(new_broker):
    with new_broker(secure=True) as broker:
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


def test_mutual_tls_needs_the_client_certificate_and_a_trusted_broker(secure, tmp_path, monkeypatch):
    tls = {"bootstrap_servers": secure.tls_address, "security_protocol": "SSL"}
    trust = {"ca_file": str(secure.ca_file)}
    own = {"cert_file": str(secure.cert_file), "key_file": str(secure.key_file)}
    assert Site(tmp_path, secure, kafka=tls | trust | own).publish(Fleet(sources=1).blocks(2)) == (60, 2)

    monkeypatch.setattr(client, "CONNECT_TIMEOUT_MS", 2000)
    for half in (trust, own):
        with pytest.raises(client.Unreachable, match="certificates"):
            client.consumer(Site(tmp_path, secure, kafka=tls | half).settings.kafka)
