"""Which skips `.ci/run` allows."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest
def test_on_recordings(data): pass
def test_other(): pytest.skip("a program is missing")
"""


@pytest.mark.parametrize(
    ("beside", "outcome"),
    [
        ("nothing", "1 failed, 1 skipped"),
        ("shared", "1 failed, 1 error"),
        ("shared/data", "1 failed, 1 passed"),
    ],
)
def test_only_a_clone_without_the_recordings_may_skip_and_only_their_tests(tmp_path, beside, outcome):
    tests = tmp_path / "clone" / "tests"
    tests.mkdir(parents=True)
    (tmp_path / beside).mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("conftest.py"), tests)
    (tests / "test_some.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--no-skips"]
    assert f"= {outcome} in" in subprocess.run(command, cwd=tests, capture_output=True, text=True).stdout
