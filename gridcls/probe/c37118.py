"""What `init` says of IEEE C37.118, whose frames describe their own channels."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gridcls.config.load import validate
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.probe.findings import Findings, Names, Options
from gridcls.readers.files.table_columns import listed
from gridcls.readers.messages.c37118_format import C37118Reader
from gridcls.readers.messages.parsed import KafkaRecord

NAMES = Names([], [], record=True, kind="phasor")
_MAX_NOTES = 40
_REPEAT = "Have the producer repeat it, under the same message key as the data, or use `gridcls bridge`."


def any_settings(options: Options) -> Settings:
    signal = {"kind": "phasor", "sample_rate_hz": 30, "channels": ["freq"]}
    return validate({"signal": signal, "avro": options.avro})


def without_frames(
    records: Sequence[KafkaRecord], findings: Findings, options: Options
) -> Sequence[KafkaRecord]:
    """The other messages. Where there are none, it keeps streams with equal station names apart."""
    reader = C37118Reader(any_settings(options), quiet=True)
    own, others = reader.own(records)
    reasons = Counter(failure.reason for failure in reader.read(own, "")[1])
    if not reader.stations():
        if reasons["no_configuration"] > len(others):
            raise UserError(
                f"The newest messages are C37.118 data frames with no configuration frame. {_REPEAT}"
            )
        return records
    findings.found.append("IEEE C37.118 frames")
    if lacking := reasons["no_configuration"] + reasons["stale_configuration"]:
        findings.warnings.append(f"{lacking:,} data frames follow no configuration that fits them. {_REPEAT}")
    if len(others) < len(own) / 100:
        others = []  # strays
    if shared := [name for name, count in Counter(reader.stations()).items() if count > 1]:
        findings.input |= {} if others else {"source_from": "key"}
        remedy = "Rename them, or set" if others else "Each is named STATION@KEY, by"
        findings.warnings.append(
            f'Several streams have {listed(shared)}. {remedy} input.source_from = "key".'
        )
    warn_of_phasors([reader], findings)
    return others


def warn_of_phasors(readers: Iterable[C37118Reader], findings: Findings) -> None:
    notes = list(dict.fromkeys(note for reader in readers for note in reader.notes()))
    findings.warnings += notes[:_MAX_NOTES]
    if rest := notes[_MAX_NOTES:]:
        findings.warnings.append(
            f"There are {len(rest):,} more such notes on other stations. The log will have them."
        )
