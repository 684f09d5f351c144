"""A capture as a COMTRADE record (IEEE C37.111-2013). FLOAT32 keeps each value, and NaN is a missing one."""

import math
from pathlib import Path

import numpy as np

from gridcls.config.roles import CONTACTS
from gridcls.readers.files import export_mark
from gridcls.reports.times import local
from gridcls.signals.samples import Floats
from gridcls.store.captures import StoredCapture

SUFFIXES = (".cfg", ".cff")
_CONTACT_NAMES = {"trip": "trip", "breaker": "breaker closed"}
_STAT_NAMES = {11: "PMUTR", 12: "SORT", 13: "SYNC", 14: "PMUERR", 15: "DTVLD"}
_LAST_STAMP = 2**32 - 2


def paths(path: Path) -> list[Path]:
    """The files of a record with this name."""
    if path.suffix.lower() == ".cff":
        return [path]
    return [
        path,
        *(path.with_suffix(one.upper() if path.suffix.isupper() else one) for one in (".hdr", ".dat")),
    ]


def contents(
    path: Path, source: str, capture: StoredCapture, trigger_ns: int, about: list[str]
) -> list[bytes]:
    """One for each of its `paths`. `about` is for people."""
    signal, count = capture.signal, len(capture.values)
    columns = dict(zip(signal.channels, capture.values.T, strict=True))
    sent = {role: values for role, values in columns.items() if np.isfinite(values).any()} or columns
    words = () if signal.kind == "generic" else (*CONTACTS, "stat")
    analog = {role: values for role, values in sent.items() if role not in words}
    status = {name: bits for role in words if role in sent for name, bits in _bits(role, sent[role]).items()}
    since_us = np.arange(count) * (1e6 / signal.sample_rate_hz)
    tick_us = max(1, math.ceil(since_us[-1] / _LAST_STAMP))
    header = [
        f"{export_mark.escaped(source)},{export_mark.COMTRADE_DEVICE},2013",
        f"{len(analog) + len(status)},{len(analog)}A,{len(status)}D",
        *(f"{at},{_analog(*one, signal.kind == 'generic')}" for at, one in enumerate(analog.items(), 1)),
        *(f"{at},{name},,{int(name.startswith('breaker'))}" for at, name in enumerate(status, 1)),
        *(f"{signal.nominal_frequency_hz:g}", "1", f"{signal.sample_rate_hz!r},{count}"),
        *(f"{local(at_ns, 'UTC'):%d/%m/%Y,%H:%M:%S.%f}" for at_ns in (capture.start_ns, trigger_ns)),
        # On UTC. The clock's quality is not known, and neither are leap seconds.
        *("FLOAT32", str(tick_us), "0,0", "0,3"),
    ]
    layout = [("analog", "<f4", (len(analog),)), ("status", "<u2", (-(-len(status) // 16),))]
    rows = np.zeros(count, [("number", "<u4"), ("stamp", "<u4"), *layout])
    rows["number"], rows["stamp"] = np.arange(1, count + 1), np.rint(since_us / tick_us)
    for at, values in enumerate(analog.values()):
        rows["analog"][:, at] = values
    for at, bits in enumerate(status.values()):
        rows["status"][:, at // 16] |= bits << at % 16
    parts = [
        *("".join(f"{line}\r\n" for line in lines).encode() for lines in (header, about)),
        rows.tobytes(),
    ]
    if len(paths(path)) > 1:
        return parts
    kinds = "CFG", "HDR", f"DAT FLOAT32: {rows.nbytes}"
    return [
        b"".join(
            f"--- file type: {kind} ---\r\n".encode() + part for kind, part in zip(kinds, parts, strict=True)
        )
    ]


def _analog(role: str, values: Floats, generic: bool) -> str:
    """Its line of the header, after its number."""
    name, _, part = role.partition("_")
    if generic:
        phase, unit = "", "NONE"
    elif role in ("freq", "rocof"):
        phase, unit = ("F", "Hz") if role == "freq" else ("df", "Hz/s")
    else:
        phase = name[1:].upper().replace("1", "P") + part[:1]
        unit = "deg" if part == "ang" else "V" if name[0] == "v" else "A"
    good = values[np.isfinite(values)]
    lowest, highest = (good.min(), good.max()) if len(good) else (0, 0)
    return f"{export_mark.escaped(role)},{phase},,{unit},1,0,0,{lowest:.7g},{highest:.7g},1,1,P"


def _bits(role: str, values: Floats) -> dict[str, np.ndarray]:
    """By name and phase field. A status channel has no missing value, so there it keeps its state."""
    good = np.isfinite(values)
    held = values[np.maximum.accumulate(np.where(good, np.arange(len(values)), good.argmax()))]
    if role in CONTACTS:
        return {f"{_CONTACT_NAMES[role]},": (held >= 0.5).astype(np.uint16)}
    word = held.clip(0, 0xFFFF).astype(np.uint16)
    return {f"{_STAT_NAMES.get(bit, f'STAT{bit}')},S{bit:X}": word >> bit & 1 for bit in range(16)}
