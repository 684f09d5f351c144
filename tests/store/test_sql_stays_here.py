import re
from pathlib import Path

import gridcls

PACKAGE = Path(gridcls.__file__).parent
RUNS_SQL = re.compile(
    r"store\.(execute|execute_many|rows|value)\(|\bevents\.where\b|store\.events import .*\bwhere\b"
    r"|\bsqlite3\.(?!\w*Error\b)|from sqlite3|import sqlite3 as"
)


def test_no_module_outside_the_store_runs_sql():
    found = [
        f"{path.relative_to(PACKAGE)}: {match[0]}"
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "store")
        for match in RUNS_SQL.finditer(path.read_text(encoding="utf-8"))
    ]
    assert found == []
