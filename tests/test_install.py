"""Installed outside the checkout, gridcls has its base models, runs the demo and makes its pages."""

import json
import re
import shlex
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path
from urllib.request import urlopen

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    done = subprocess.run(
        [str(part) for part in command], cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fetch(address):
    with urlopen(address, timeout=60) as answer:
        return answer.read().decode()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(tmp_path, monkeypatch, origin):
    monkeypatch.delenv("GRIDCLS_MODEL__BASE")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    python, gridcls = (tmp_path / "env" / "bin" / name for name in ("python", "gridcls"))
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
        assert {
            name.split("/")[0] for name in zipfile.ZipFile(package).namelist() if ".dist-info" not in name
        } == {"gridcls"}
    run(python, "-m", "pip", "install", "--no-deps", package, cwd=tmp_path)
    # The dependencies are borrowed, to spare a second torch. A folder named in a .pth file brings no
    # .pth files of its own, so the checkout stays out of reach.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import gridcls; print(gridcls.__file__)", cwd=tmp_path).startswith(
        str(packages)
    )

    for kind in ("phasor", "waveform"):
        weights = f"gridcls/model/base/{kind}.safetensors"
        assert (packages / weights).read_bytes() == (ROOT / weights).read_bytes()

    story = run(gridcls, "demo", cwd=tmp_path)
    assert "is simulated" in story and "named by model v1" in story
    assert max(len(line) for line in story.splitlines() if str(tmp_path) not in line) <= 80
    events = [json.loads(line) for line in run(gridcls, "events", "--json", cwd=tmp_path).splitlines()]
    assert {None, "sag", "frequency_drop"} <= {event["rule_class"] for event in events}
    assert {event["model"] for event in events if event["decided_by"] == "model"} == {"base", "v1"}

    assert re.search(r"generation_loss +warning +12 sources", story)
    report = Path(re.search(r"^  (/.*\.html)$", story, re.MULTILINE)[1]).read_text(encoding="utf-8")
    assert "Seen by 12 sources" in report and "plotly.js" in report
    for asset in (ROOT / "gridcls/reports/pages/static").iterdir():
        assert asset.read_text(encoding="utf-8") in report

    assert f"  . {tmp_path / 'env/bin/activate'}\n" in story
    folder = tmp_path / re.search(r"^  cd (.*)", story, re.MULTILINE)[1]
    show = shlex.split(re.search(r"gridcls (incidents show .*)", story)[1])
    assert "pmu-12" in run(gridcls, *show, cwd=folder)
    command = [gridcls, "web", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            assert show[-1] in fetch(f"{address}/")
            assert "Seen by 12 sources" in fetch(f"{address}/incidents/{show[-1]}")
            assert '<h3 id="gridincident"' in fetch(f"{address}/docs/runbook.md")
        finally:
            server.terminate()
