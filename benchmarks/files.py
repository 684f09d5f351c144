"""What `gridcls replay` needs for a file ten times as long. The data is simulated.

python -m benchmarks.files
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from gridcls.signals.simulator.fleet import Fleet

SOURCES, MINUTES = 8, 15
WRITERS = {"csv": csv.CSVWriter, "parquet": parquet.ParquetWriter}


def write(path, minutes):
    fleet, writer = Fleet(sources=SOURCES), None
    for block in fleet.blocks(60 * minutes, 60):
        columns = {"source": pa.repeat(block.source, len(block.time_ns)), "time": block.time_ns}
        table = pa.table(columns | dict(zip(fleet.signal.channels, block.values.T.copy(), strict=True)))
        writer = writer or WRITERS[path.suffix[1:]](path, table.schema)
        writer.write_table(table)
    writer.close()


def gridcls(command, path):
    """Its CPU seconds and peak memory in MiB."""
    arguments = [sys.executable, "-m", "gridcls", command, path]
    _, status, usage = os.wait4(
        subprocess.Popen(arguments, cwd=path.parent, stdout=subprocess.DEVNULL).pid, 0
    )
    if status:
        raise SystemExit(f"gridcls {command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    for form in WRITERS:
        costs = []
        for minutes in (MINUTES, 10 * MINUTES):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, f"fleet.{form}"), minutes)
                gridcls("init", path)
                costs.append(gridcls("replay", path))
                print(
                    f"{form}, {path.stat().st_size / 1e6:.0f} MB:", "{:.1f} s, {:.0f} MiB".format(*costs[-1])
                )
        (time_s, memory), (more_s, more_memory) = costs
        print(f"{form}: {more_s / time_s:.1f} times the CPU, {more_memory / memory:.2f} times the memory")


if __name__ == "__main__":
    main()
