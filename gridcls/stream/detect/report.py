"""What came of one call of the engine."""

from collections import Counter
from dataclasses import dataclass, field

from gridcls.records import Finding, QuietWindow
from gridcls.stream.detect.source import Source
from gridcls.stream.detect.window_scores import Scores


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    samples: list[QuietWindow] = field(default_factory=list)
    sampled_share: float = 1.0  # of the quiet windows that fall due, those that are kept
    accepted: int = 0  # good samples
    windows: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    scores: Scores = field(default_factory=Scores)
    # The sources that were fed and have an event under way, each with the time of the row that it expects.
    disturbed: dict[str, int | None] = field(default_factory=dict)

    def count(self, problems: Counter[str], source: Source) -> None:
        for reason, more in problems.items():
            self.problems[reason] += more
            source.health.problems[reason] = source.health.problems.get(reason, 0) + more
