"""Records as recorders really write them, block by block."""

from collections import Counter

import comtrade as library
import numpy as np
import pytest

from gridcls.errors import UserError
from gridcls.readers.files.comtrade_format import ComtradeRecord
from gridcls.readers.mapping import Mapping
from tests.readers.samples import T0, comtrade, settings

RATE, COUNT = 960, 320
SECONDS = np.arange(COUNT) / RATE


def wave(phase=0, peak=10_000, seconds=SECONDS, hz=60):
    return np.rint(peak * np.cos(2 * np.pi * (hz * seconds - phase / 3) + 0.4)).astype(int)


def line(name, unit="V", phase="", circuit=""):
    return f"{name},{phase},{circuit},{unit},1,0,0,-32767,32767,1,1,P"


def three(pattern, unit="V", **more):
    return {line(pattern.replace("*", letter), unit): wave(at, **more) for at, letter in enumerate("ABC")}


def record(folder, columns, status=None, rates=None, form="ASCII", **more):
    count = len(next(iter(columns.values())))
    path = comtrade(folder / "r.cfg", columns, rates or [(RATE, count)], form, **more)
    if status:
        lines = path.read_text().splitlines()
        lines[1] = f"{len(columns) + len(status)},{len(columns)}A,{len(status)}D"
        lines[2 + len(columns) : 2 + len(columns)] = [f"{n},{name},0" for n, name in enumerate(status, 1)]
        path.write_text("\n".join(lines))
        bits, data = np.array(list(status.values()), int).T, path.with_suffix(".dat")
        if form == "ASCII":
            rows = zip(data.read_text().splitlines(), bits.tolist(), strict=True)
            data.write_text("".join(f"{row},{','.join(map(str, own))}\n" for row, own in rows))
        else:
            words = np.packbits(np.pad(bits, [(0, 0), (0, -len(status) % 16)]), axis=1, bitorder="little")
            data.write_bytes(np.hstack([np.fromfile(data, np.uint8).reshape(count, -1), words]).tobytes())
    return path


def read(path, **given):
    """Each source's seconds and columns, and what was counted."""
    mapping, rejected, found = Mapping.of(settings(["va"], "waveform", RATE, input=given)), Counter(), {}
    for block, _ in ComtradeRecord(path, "utf-8").blocks(mapping, rejected):
        own = {"s": (block.time_ns - T0) / 1e9} | dict(zip(block.channels, block.values.T, strict=True))
        before = found.get(block.source, {})
        found[block.source] = {role: np.r_[before.get(role, []), values] for role, values in own.items()}
    return found, +rejected


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


@pytest.mark.parametrize("form", ["ASCII", "BINARY", "BINARY32", "FLOAT32"])
def test_values_times_and_contacts_equal_those_of_another_reader(tmp_path, form):
    random = np.random.default_rng(1)
    status = {f"spare {n},,": random.integers(0, 2, COUNT) for n in range(17)}
    status |= {"TRIP,,": SECONDS > 0.1, "52A,,": SECONDS < 0.2}
    columns = {
        name.replace(",1,0,", ",0.37,-5,"): raw for name, raw in (three("V*") | three("I*", "A")).items()
    }
    path = record(tmp_path, columns, status, form=form, year="2013", tail=["0,0", "0,0"])
    ours, theirs = read(path)[0]["ELM/R1"], library.load(str(path))
    np.testing.assert_allclose(list(ours.values()), [theirs.time, *theirs.analog, *theirs.status[17:]], 1e-5)


def test_every_circuit_is_a_source_with_its_own_contacts(tmp_path):
    columns = three("Bus V*") | three("Line1 I*", "A", peak=100) | three("Line2 I*", "A", peak=200)
    status = {
        "Trip circuit fail,,": SECONDS > 0.01,
        "Line2 TRIP,,": SECONDS > 0.1,
        "Line2 CB open,,": SECONDS > 0.2,
        "Line1 52A,,": SECONDS < 0,  # not wired
    }
    found = read(record(tmp_path, columns | three("Far V*", peak=300), status))[0]
    assert list(found) == ["ELM/R1", "ELM/R1/Line2", "ELM/R1/Far"]
    first, second, bus = found.values()
    assert list(first) == ["s", "va", "vb", "vc", "ia", "ib", "ic"] and list(bus) == ["s", "va", "vb", "vc"]
    assert (second["vb"] == wave(1)).all() and (second["ic"] == wave(2, 200)).all()
    assert (second["trip"] == (SECONDS > 0.1)).all() and (second["breaker"] == (SECONDS <= 0.2)).all()


def test_the_config_decides_which_circuit_has_the_bare_name_and_none_is_lost(tmp_path):
    columns = three("V*") | three("HV I*", "A", peak=100) | three("LV I*", "A", peak=200)
    path = record(tmp_path, columns | {line("CT7", ""): wave(0, 7)})
    found = read(path, channels={"ia": "LV IA"}, circuits={"reactor": {"ia": "CT7"}})[0]
    peaks = {name: round(own["ia"].max(), -2) or 7 for name, own in found.items()}
    assert peaks == {"ELM/R1": 200, "ELM/R1/reactor": 7, "ELM/R1/HV": 100}
    assert all((own["vc"] == wave(2)).all() for own in found.values())


def test_a_computed_value_is_not_read_for_having_the_name_of_a_role(tmp_path):
    columns = {line("Ia", "A", "_"): wave(0, 0) + 7, line("F1-IA", "A", "A"): wave()}
    assert (read(record(tmp_path, columns))[0]["ELM/R1"]["ia"] == wave()).all()


def test_channels_with_only_a_unit_are_grouped_by_their_waveforms(tmp_path):
    columns = {line("Sync", "kV"): wave(0)} | {line(f"N{n}", "kV"): wave(n, 50 + n // 3) for n in range(6)}
    path = record(tmp_path, columns | {line(f"B{n}", "kA"): wave(n, 20) for n in range(3)})
    opened = ComtradeRecord(path, "utf-8")
    kind, found = opened.circuits(Mapping.of(settings()))
    assert [list(roles.values()) for roles in found.circuits.values()] == [
        ["N0", "N1", "N2", "B0", "B1", "B2"],
        ["N3", "N4", "N5"],
    ]
    assert (kind, found.left_out) == ("waveform", ["Sync"])


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        (three("V*"), None),
        (three("V*") | {line("VB"): -wave(1)}, "'VA', 'VB', 'VC' are read as three phases, but are not 120"),
        (three("V*", peak=0) | three("I*", "A"), "Are they connected?"),
        (three("V*", hz=50), "says 60 Hz, and its waveforms are at 50"),
    ],
)
def test_waveforms_that_contradict_the_header_raise_a_doubt(tmp_path, columns, doubt):
    doubts = ComtradeRecord(record(tmp_path, columns), "utf-8").survey.doubts
    assert [doubt in said for said in doubts] == ([True] if doubt else [])


@pytest.mark.parametrize("phases", ["AAAAAA", "000000", "123456"])
def test_a_phase_field_that_says_nothing_leaves_it_to_the_names(tmp_path, phases):
    names = ["VA", "VB", "VC", "IA", "IB", "IC"]
    columns = {line(name, "VA"[at > 2], phases[at]): wave(at) for at, name in enumerate(names)}
    assert list(read(record(tmp_path, columns))[0]["ELM/R1"])[1:] == [name.lower() for name in names]


def test_each_pmu_of_a_phasor_record_has_its_own_frequency_and_stat(tmp_path):
    columns, status, steady = {}, {}, np.ones(COUNT)
    for at, pmu in enumerate(("ASH", "OAK"), 1):
        columns[line(f"{pmu}:PM1", "kV", "Pm")] = 100 * at * steady
        columns[line(f"{pmu}:PA1", "Rads", "Pa")] = np.pi / 2 * steady
        columns[line(f"{pmu}:FQ", "mHz", "F")] = -250 * at * steady
        status |= {f"{pmu}:B{bit},S{bit:X},": steady * (bit == 13 + at) for bit in range(16)}
    found = read(record(tmp_path, columns, status, [(30, COUNT)]))[0]
    assert [{role: values[0] for role, values in own.items()} for own in found.values()] == [
        {"s": 0, "v1_mag": 1e5, "v1_ang": 90, "freq": 59.75, "stat": 0x4000},
        {"s": 0, "v1_mag": 2e5, "v1_ang": 90, "freq": 59.5, "stat": 0x8000},
    ]


@pytest.mark.parametrize("rate", [10, RATE])
def test_rms_values_under_the_names_of_waveforms_are_magnitudes(tmp_path, rate):
    columns = {line(f"V{letter}"): 7000 + np.arange(COUNT) % 3 for letter in "ABC"}
    assert list(read(record(tmp_path, columns, rates=[(rate, COUNT)]))[0]["ELM/R1"])[1] == "va_mag"


@pytest.mark.parametrize(
    ("year", "form", "mark"),
    [
        ("1991", "ASCII", 999_999),
        ("1999", "ASCII", 99_999),
        ("1999", "ASCII", 999_999),
        ("2013", "ASCII", ""),
        ("1991", "BINARY", -1),
        ("1991", "BINARY", -32_768),
        ("2013", "BINARY32", -(2**31)),
        ("2013", "FLOAT32", -3.4028235e38),
    ],
)
def test_a_missing_value_is_told_from_a_dead_lines_noise(tmp_path, year, form, mark):
    true = np.r_[wave()[:200], np.random.default_rng(2).integers(-2, 2, 120)].astype(float)
    true[3], true[[16, 50, 51, 52]] = -1, np.nan  # the first is a zero crossing
    raw = np.array([mark if np.isnan(value) else int(value) for value in true], object)
    found, rejected = read(record(tmp_path, {line("VA"): raw}, form=form, year=year))
    np.testing.assert_array_equal(found["ELM/R1"]["va"], true)
    assert not rejected


@pytest.mark.parametrize("form", ["ASCII", "BINARY"])
def test_rows_beyond_those_declared_are_read_but_padding_is_not(tmp_path, form):
    path = record(tmp_path, three("V*"), rates=[(RATE, 100)], form=form)
    with path.with_suffix(".dat").open("ab") as data:
        data.write(b"\x1a" if form == "ASCII" else bytes(28))
    own = read(path)[0]["ELM/R1"]
    assert (own["va"] == wave()).all() and own["s"] == pytest.approx(SECONDS, abs=1e-9)


@pytest.mark.parametrize(
    ("ticks", "pause_s"),
    [
        (SECONDS * 1e6 + 4e6 * (SECONDS > 0.1), 4),
        (np.floor(SECONDS * 1e3) * 1e3, 0),  # cut to the millisecond
        (SECONDS * 1e6 % 65_536, 0),
        (SECONDS * 1e9, 0),  # in another unit
        (SECONDS * 1e6 + 4e6 * (np.arange(COUNT) == 9), 0),
    ],
)
def test_timestamps_add_a_pause_only_where_they_keep_to_the_rate(tmp_path, ticks, pause_s):
    path = record(tmp_path, three("V*"), ticks=np.rint(ticks).astype(int))
    assert read(path)[0]["ELM/R1"]["s"] == pytest.approx(SECONDS + pause_s * (SECONDS > 0.1), abs=2e-6)


@pytest.mark.parametrize("crest", [1, 2**0.5])
@pytest.mark.parametrize("rate", [30, 240])
def test_a_section_of_amplitudes_continues_the_waveform_and_keeps_its_sag(tmp_path, crest, rate):
    slow_s = SECONDS[-1] + np.arange(1, rate + 1) / rate
    levels = np.rint(np.where(slow_s > 0.8, 5000, 10_000) / crest).astype(int)
    columns = {name: np.r_[raw, levels] for name, raw in three("V*", hz=59.9).items()}
    columns[line("VN")] = np.arange(COUNT + rate) % 3 - 1
    own = read(record(tmp_path, columns, rates=[(RATE, COUNT), (rate, COUNT + rate)]))[0]["ELM/R1"]
    assert own["s"] == pytest.approx(np.arange(COUNT + RATE) / RATE, abs=1e-8)
    expected = wave(1, np.where(own["s"] > 0.8, 5000, 10_000), own["s"], 59.9)
    assert np.abs(own["vb"] - expected)[np.abs(own["s"] - 0.8) > 1 / rate].max() < 100


def test_amplitudes_that_would_be_drawn_without_end_are_counted(tmp_path):
    columns = {name: np.r_[raw, [10_000] * 5] for name, raw in three("V*").items()}
    found, rejected = read(record(tmp_path, columns, rates=[(RATE, COUNT), (0.0001, COUNT + 5)]))
    assert len(found["ELM/R1"]["s"]) == COUNT and rejected == {"wrong_rate": 5}


def test_a_waveform_too_slow_to_measure_is_counted(tmp_path):
    columns = three("V*", seconds=np.r_[SECONDS, SECONDS[-1] + np.arange(1, 51) / 100])
    found, rejected = read(record(tmp_path, columns, rates=[(RATE, COUNT), (100, COUNT + 50)]))
    assert len(found["ELM/R1"]["s"]) == COUNT and rejected == {"wrong_rate": 50}


def test_commas_in_names_loose_markers_and_an_empty_year_are_read(tmp_path):
    columns = three("Elm, North: V*") | {line("IA", "A", "A", "Line 1, east"): wave()}
    path = edit(record(tmp_path, columns, start="03/01/26,08:00:00.0"), "ELM,R1,1999", "Elm, North,R1,")
    parts = ["--- file type  CFG ---\n", path.read_text(), "-- FILE TYPE: dat --\n"]
    (combined := tmp_path / "r.cff").write_text("".join(parts) + path.with_suffix(".dat").read_text())
    own = read(combined)[0]["Elm, North/R1"]
    assert own["s"][0] == 0 and (own["vc"] == wave(2)).all() and (own["ia"] == wave()).all()


@pytest.mark.parametrize(
    ("old", "new", "quoted"),
    [
        ("VB,,,V,1,0", "VB,,,V,0,5,0", "line 4, '2,VB,,,V,0,5,"),
        ("3,3A", "2,2A", "line 5, '3,VC"),
        ("3,3A", "three", "line 2, 'three,0D'"),
        ("01/03", "03/31", "line 9, '03/31/2026,08"),
        ("ASCII", "BINARY", "r.dat does not have the rows"),
        ("960,", "fast,", "line 8, 'fast,320'"),
    ],
)
def test_a_refusal_quotes_the_line(tmp_path, old, new, quoted):
    with pytest.raises(UserError, match=quoted):
        read(edit(record(tmp_path, three("V*")), old, new))


@pytest.mark.parametrize("form", ["ASCII", "BINARY", "FLOAT32"])
def test_a_cut_record_gives_its_first_rows_and_counts_the_rest(tmp_path, form):
    path = record(tmp_path, three("V*"), form=form)
    whole = (data := path.with_suffix(".dat")).read_bytes()
    for size in np.random.default_rng(3).integers(COUNT, len(whole), 15):
        data.write_bytes(whole[:size])
        found, rejected = read(path)
        kept = COUNT - rejected["bad_row"]
        assert (
            found["ELM/R1"]["vc"].tolist() == wave(2)[:kept].tolist()
            and kept > 0.9 * COUNT * size / len(whole) - 2
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["ASCII", "BINARY", "FLOAT32"])
def test_a_corrupted_record_is_read_or_refused(tmp_path, form, rounds=80):
    columns = {name: np.r_[raw[:64], [9000] * 16] for name, raw in (three("V*") | three("N*", "A")).items()}
    status, rates = {"TRIP,,": np.arange(80) > 40}, [(RATE, 64), (60, 80)]
    path = record(tmp_path, columns, status, rates, form, ticks=np.arange(80) * 1042)
    files = {file: file.read_bytes() for file in (path, path.with_suffix(".dat"))}
    random, outcomes = np.random.default_rng(4), Counter()
    scraps = [b"", b",", b"\n", b"0", b"-", b"9" * 25, b"e300", b"e-300", b"nan", b"\xff" * 4, b"\0"]
    for turn in range(rounds):
        for at, (file, content) in enumerate(files.items()):
            for _ in range(random.integers(1, 4) * (at == turn % 2)):
                start, scrap = random.integers(len(content)), scraps[random.integers(len(scraps))]
                content = content[:start] + scrap + content[start + random.choice([0, len(scrap), 9]) :]
            file.write_bytes(content)
        try:
            outcomes["read"] += bool(read(path)[0])
        except UserError as error:
            outcomes["refused"] += str(tmp_path) in str(error)
    assert outcomes.total() == rounds and min(outcomes["read"], outcomes["refused"]) > 5
