"""Runs `train`, `model` and `pool` on a site's state folder."""

import json

import typer
from typer.testing import CliRunner

from benchmarks.simulated_site import SIGNAL
from gridcls.cli import model, pool, train

app = typer.Typer()
app.command()(train.train)
app.add_typer(model.app, name="model")
app.add_typer(pool.app, name="pool")


def run(site, command):
    """What it printed. A user's mistake comes out as the UserError."""
    config = site.store.path / "gridcls.toml"
    config.write_text(
        f'store.path = "."\n[signal]\nkind = "phasor"\nsample_rate_hz = {SIGNAL.sample_rate_hz}\n'
        f"channels = {json.dumps(SIGNAL.channels)}\n"
    )
    result = CliRunner().invoke(app, [*command.split(), "--config", str(config)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def objects(site, command):
    return [json.loads(line) for line in run(site, f"{command} --json").splitlines()]
