"""Installed outside the checkout, the demo runs."""

import json
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    done = subprocess.run(
        [str(part) for part in command], cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(tmp_path, origin):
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

    assert "named by model v1" in run(gridcls, "demo", cwd=tmp_path)
    events = [json.loads(line) for line in run(gridcls, "events", "--json", cwd=tmp_path).splitlines()]
    assert {event["decided_by"] for event in events} == {"rule", "detector", "model"}
