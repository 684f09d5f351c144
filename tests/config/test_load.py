import pytest

from gridcls.config.load import load
from gridcls.errors import UserError

SIGNAL = '[signal]\nkind = "phasor"\nsample_rate_hz = 30\nchannels = ["va_mag"]\n'


def loaded(folder, text):
    (folder / "gridcls.toml").write_text(text, encoding="utf-8")
    return load(folder / "gridcls.toml")


def test_every_problem_is_listed_at_once_without_a_secret(tmp_path):
    text = (
        SIGNAL.replace("va_mag", "volts")
        + '[rules]\nsag_pu = 90\n[kafka]\npasword = "hunter2"\npassword = 1234\n'
    )
    with pytest.raises(UserError) as refusal:
        loaded(tmp_path, text)
    message = str(refusal.value)
    for words in (
        "['volts'] are not phasor channels",
        "rules.sag_pu = 90",
        "kafka.pasword: no such",
        "kafka.password",
    ):
        assert words in message
    assert "hunter2" not in message
    assert "1234" not in message.replace(str(tmp_path), "")


def test_variables_override_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDCLS_KAFKA__BOOTSTRAP_SERVERS", "there:9093")
    monkeypatch.setenv("GRIDCLS_LEARNING__GATE__FOLDS", "4")
    settings = loaded(tmp_path, SIGNAL + '[kafka]\nbootstrap_servers = "here:9092"\ntopic = "pmu"\n')
    assert (settings.kafka.bootstrap_servers, settings.kafka.topic, settings.learning.gate.folds) == (
        "there:9093",
        "pmu",
        4,
    )


def test_a_config_loads_without_the_password_that_only_the_daemon_has(tmp_path):
    settings = loaded(tmp_path, SIGNAL + '[kafka]\nsecurity_protocol = "SASL_SSL"\nusername = "me"')
    assert (settings.kafka.username, settings.kafka.password) == ("me", None)


def test_a_file_from_notepad_loads_and_keeps_its_state_beside_it(tmp_path):
    assert loaded(tmp_path, "\ufeff" + SIGNAL.replace("\n", "\r\n")).store.path == tmp_path / "gridcls-state"


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("[window]\nlength_s = 0.1", "gives 3 samples"),
        ("[window]\nhop_s = 9", "longer than the window"),
        ('[kafka]\nusername = "me"\npassword = "x"', "a login would go unused"),
        ('[kafka]\nsecurity_protocol = "SASL_SSL"', "needs username"),
        ('[kafka]\ntopic = "a"\nevents_topic = "a"', "also an input topic"),
        ("[rules\n", "cannot be read as TOML"),
    ],
)
def test_a_wrong_config_names_the_remedy(tmp_path, more, words):
    with pytest.raises(UserError, match=words):
        loaded(tmp_path, SIGNAL + more)


@pytest.mark.parametrize(
    ("kind", "rate", "channel", "sizes"),
    [("waveform", 960, "va", (128, 32)), ("phasor", 30, "freq", (120, 30)), ("generic", 1, "oil", (128, 32))],
)
def test_default_windows(tmp_path, kind, rate, channel, sizes):
    settings = loaded(
        tmp_path, f'[signal]\nkind = "{kind}"\nsample_rate_hz = {rate}\nchannels = ["{channel}"]'
    )
    assert (settings.window_samples, settings.hop_samples) == sizes
