"""What all tests share: a real broker, the recordings, and settings that make runs repeatable."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# torch and the BLAS libraries read these when they load, here and in every child process.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
# Most tests are of the rules, or of what a site teaches. Those of the base models turn them on again.
os.environ["GRIDCLS_MODEL__BASE"] = "false"
# Without cached bytecode, every child process would compile torch afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.resolve().parent / "shared"
NO_RECORDINGS = f"the real recordings are not at {SHARED / 'data'}"
# These start first, so that no worker is left alone with one at the end. Files that mostly wait for servers
# alternate with files that only compute, which keeps two cores busy without starving the servers.
LONGEST = [
    "tests/deploy/test_paging.py",
    "tests/stream/detect/test_emergencies.py",
    "tests/stream/test_daemon.py",
    "tests/stream/test_chaos.py",
    "tests/stream/kafka/test_log_changes.py",
    "tests/stream/detect/test_rules.py",
    "tests/stream/worker/test_recovery.py",
    "tests/test_install.py",
    "tests/deploy/test_alerting.py",
    "tests/stream/kafka/test_security.py",
    "tests/stream/detect/test_engine.py",
    "tests/stream/worker/test_bursts.py",
    "tests/stream/kafka/test_fetcher.py",
    "tests/test_real_records.py",
    "tests/reports/pages/test_in_a_browser.py",
    "tests/stream/hub/test_paging.py",
    "tests/model/test_benchmark.py",
    "tests/readers/messages/test_decoder.py",
    "tests/tools/test_broker.py",
    "tests/test_released.py",
]


def pytest_collection_modifyitems(items):
    ranks = {ROOT / name: rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail every skip, except of tests on real recordings where there is no ../shared",
    )


def _refuse_skip(report, config):
    if config.getoption("--no-skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if SHARED.exists() or not reason.endswith(NO_RECORDINGS):
            report.outcome, report.longrepr = "failed", f"--no-skips forbids this: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)


@pytest.fixture(scope="session")
def new_broker():
    """The class `Broker`, for tests that secure, stop or kill one: `with new_broker() as broker:`."""
    from tools.broker import Broker, missing_programs  # most tests need not load the Kafka client

    if missing := missing_programs():
        pytest.skip(f"Apache Kafka needs Java 17 and Maven; not found: {', '.join(missing)}")
    return Broker


@pytest.fixture(scope="session")
def broker(new_broker):
    """Shared by all tests, so give topics and groups names of their own, and leave it running."""
    with new_broker() as running:
        yield running


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are not part of the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip(NO_RECORDINGS)
    return SHARED / "data"


@pytest.fixture(scope="session")
def program():
    """Finds a program under any of its names, on PATH or in .tools/bin, or skips the test."""

    def find(*names):
        path = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"]])
        found = [place for name in names if (place := shutil.which(name, path=path))]
        return found[0] if found else pytest.skip(f"{names[0]} is not installed; .ci/run installs it")

    return find
