import pytest

from tests.cli.operator_commands import run


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ('signal.kind = "phasor"', "the base model"),
        ('signal.kind = "phasor"\nmodel.base = false', "run alone"),
        ('signal.kind = "generic"', "run alone"),
    ],
)
def test_status_says_what_names_events_before_a_site_has_a_model(tmp_path, monkeypatch, config, said):
    monkeypatch.delenv("GRIDCLS_MODEL__BASE")
    path = tmp_path / "gridcls.toml"
    path.write_text(f'{config}\nsignal.sample_rate_hz = 30\nsignal.channels = ["va_mag", "freq"]')
    assert said in run("status --config", path)
