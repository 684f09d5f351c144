"""`gridcls web`, over HTTP on loopback."""

import http.client
import re
import sqlite3
from contextlib import closing
from urllib.parse import urljoin

import pytest

from gridcls.store.database import FILE_NAME
from tests.sites import Site


def get(server, path, method="GET", **headers):
    with closing(http.client.HTTPConnection(server.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        answer.text = answer.read().decode()
        return answer


def listed(answer):
    return re.findall(r'<td class="minor"><code>(i\w+)', answer.text)


@pytest.mark.parametrize(
    ("query", "places"),
    [
        ("", [3, 2, 1, 0]),
        ("severity=critical&class=&source=", [0]),
        ("class=SWELL", [1]),
        ("source=oak", [2, 0]),
        ("source=none", []),
        ("area=south", []),
        ("since=2026-03-01+02:00:30&until=2026-03-01T08:01:30Z", [2, 1]),
        ("since=2026-03-01T09:00:30+01:00&until=2026-03-01+02:01", [1]),
        ("skip=3", [0]),
        ("skip=99", []),
    ],
)
def test_the_list_is_filtered(site, server, query, places):
    answer = get(server, f"/?{query}")
    assert (answer.status, listed(answer)) == (200, [site.incidents[place].id for place in places])


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/?since=<b>soon", 400, "&lt;b&gt;soon"),
        ("/?since=2026-03-02&until=2026-03-01", 400, "Swap since and until"),
        ("/?severity=dire", 400, "critical, warning, info"),
        ("/?skip=-1", 400, "a number of incidents"),
        ("/incidents/<b>none", 404, "No incident has the id"),
        ("/static/render.py", 404, "Not Found"),
    ],
)
def test_a_mistake_is_explained(server, path, status, words):
    answer = get(server, path)
    assert answer.status == status and words in answer.text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost:1", "[::1]:9480", "GRID.example", "hub.example:443")],
        *[(host, 400) for host in ("other.example", "localhost.other.example", "0.0.0.0:9480", "")],
        *[(host, 400) for host in ("other.example@localhost", "localhost/other", "localhost:x", "[::1")],
    ],
)
def test_it_answers_only_to_its_own_names(server, host, status):
    answer = get(server, "/", Host=host)
    assert (answer.status, bool(listed(answer))) == (status, status == 200)
    assert "default-src 'none'; script-src 'self';" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize("prefix", ["", "/night/shift"])
def test_every_link_stays_under_a_proxys_path(site, server, prefix):
    for path in ("/", f"/incidents/{site.incidents[0].id}"):
        links = re.findall(r'(?:href|src)="(?!data:)([^"]*)"', get(server, prefix + path).text)
        assert len(links) > 5
        assert all(urljoin(f"/elsewhere{path}", link).startswith("/elsewhere/") for link in links)
    assert urljoin("/night/shift", get(server, "/night/shift").headers["Location"]) == "/night/shift/"


def test_it_writes_nothing_and_leaves_no_lock(site, server):
    file = site.settings.store.path / FILE_NAME
    before = file.read_bytes()
    for path in ("/", f"/incidents/{site.incidents[0].id}"):
        assert [get(server, path, method).status for method in ("GET", "POST", "DELETE")] == [200, 405, 405]
    assert file.read_bytes() == before
    with closing(sqlite3.connect(file, timeout=0)) as database:
        database.execute("BEGIN EXCLUSIVE")


def test_it_says_when_the_store_is_away_and_goes_on_when_it_is_back(site, server):
    file = site.settings.store.path / FILE_NAME
    away = file.rename(file.with_name("away"))
    try:
        assert get(server, "/").status == 503
    finally:
        away.rename(file)
    assert len(listed(get(server, "/"))) == 4


def test_the_commands_explain_what_stops_them(site, server, tmp_path):
    assert "Change --port" in site("web", "--port", server.rpartition(":")[2], ok=False).stderr
    assert "There is no state" in Site(tmp_path)("web", "--port", 0, ok=False).stderr
    assert "ends in .html" in site("report", "gridcls.toml", "--force", ok=False).stderr
    assert "either" in site("report", "x.html", "--incident", "i", "--since", "12h", ok=False).stderr
