"""A period's counts. A period holds the incidents that start in it, with all their events."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridcls.reports import power_quality
from gridcls.signals.severity import LEVELS
from gridcls.store.incident_index import EventColumns, IncidentIndex

END_NS = 2**63 - 1


@dataclass(frozen=True)
class PeriodFilter:
    since_ns: int | None = None
    until_ns: int | None = None
    name: str | None = None
    severity: str | None = None
    area: str | None = None
    source: str | None = None  # the incidents that it saw, and of their events only its own

    @property
    def span(self) -> tuple[int, int]:
        return self.since_ns or 0, END_NS if self.until_ns is None else self.until_ns


class SourceCounts(NamedTuple):
    source: str
    incidents: int
    critical: int
    sarfi: list[int]
    outside_itic: int


class Period:
    def __init__(self, index: IncidentIndex, wanted: PeriodFilter) -> None:
        self.classes, self.sources = list(index.classes), list(index.sources)
        events = self.events = _select(index, wanted)
        self.incidents = events.take(np.diff(events.incident, prepend=-1) != 0)  # a row of each
        measured = np.isfinite(events.pu) & np.isfinite(events.duration_s)
        voltage = events.take(measured)
        plotted_pu = power_quality.itic_voltage(voltage.pu, voltage.peak_pu, voltage.duration_s)
        self.variations = voltage._replace(pu=plotted_pu)
        self.regions = power_quality.itic_regions(plotted_pu, voltage.duration_s)
        sudden_pu = np.where(voltage.gradual, np.nan, voltage.pu)
        self.sarfi = power_quality.sarfi(
            voltage.source, voltage.start_ns, sudden_pu, voltage.duration_s, len(self.sources)
        )

    def newest(self, severity: str | None = None) -> np.ndarray:
        """Rows of `incidents`, the newest first."""
        levels = self.incidents.level
        return (np.flatnonzero(levels == LEVELS.index(severity)) if severity else np.arange(len(levels)))[
            ::-1
        ]

    def by_severity(self) -> dict[str, int]:
        return dict(
            zip(LEVELS, np.bincount(self.incidents.level, minlength=len(LEVELS)).tolist(), strict=True)
        )

    def by_class(self) -> list[tuple[str, list[int]]]:
        """The incidents of each severity, the commonest class first."""
        cells = self.incidents.name * len(LEVELS) + self.incidents.level
        counts = np.bincount(cells, minlength=len(self.classes) * len(LEVELS)).reshape(-1, len(LEVELS))
        found = [(name, own) for name, own in zip(self.classes, counts.tolist(), strict=True) if any(own)]
        return sorted(found, key=lambda one: (-sum(one[1]), one[0]))

    def by_source(self) -> list[SourceCounts]:
        """Those that saw any incident, the most troubled first."""
        events = self.events
        seen, critical, outside = (
            np.bincount(sources, minlength=len(self.sources)).tolist()
            for sources in (
                events.source[events.first_at_source],
                events.source[events.first_at_source & (events.level == LEVELS.index("critical"))],
                self.variations.source[self.regions != power_quality.WITHIN],
            )
        )
        found = map(SourceCounts, self.sources, seen, critical, self.sarfi.tolist(), outside)
        return sorted((one for one in found if one.incidents), key=lambda one: (-one.incidents, one.source))

    def by_region(self) -> dict[str, int]:
        regions = {"within": power_quality.WITHIN, "below": power_quality.BELOW, "above": power_quality.ABOVE}
        return {name: int((self.regions == region).sum()) for name, region in regions.items()}


def _select(index: IncidentIndex, wanted: PeriodFilter) -> EventColumns:
    (since_ns, until_ns), starts = wanted.span, index.columns.first_ns
    events = index.columns.take(slice(starts.searchsorted(since_ns), starts.searchsorted(until_ns, "right")))
    tests = []
    if wanted.name:
        alike = [at for name, at in index.classes.items() if name.casefold() == wanted.name.casefold()]
        tests.append(np.isin(events.name, alike))
    if wanted.severity:
        tests.append(events.level == LEVELS.index(wanted.severity))
    if wanted.area:
        tests.append(events.area == index.areas.get(wanted.area, -1))
    if wanted.source:
        tests.append(events.source == index.sources.get(wanted.source, -1))
    return events.take(np.logical_and.reduce(tests)) if tests else events
