"""Plays a night of emergencies in real time, with the shipped alert rules and waits. It takes 12 minutes.

python -m benchmarks.paging
"""

import shutil
import tempfile
from pathlib import Path

from tests.deploy import night
from tools.broker import Broker


def program(*names):
    return next(filter(None, map(shutil.which, names)))


def main():
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        for alert in night.play(broker, program, Path(folder), real_time=True).alerts:
            print(f"{alert['path']:9} {alert['labels']['alertname']:20} {alert['annotations']['summary']}")


if __name__ == "__main__":
    main()
