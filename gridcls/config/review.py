"""The `[review]` section: what operators are asked to label."""

from typing import Self

from pydantic import Field, model_validator

from gridcls.config.section import Section

MAX_CLASSES = 36  # the screen has a key for each: ten digits and the capital letters
MAX_CLASS_LENGTH = 40


def class_problem(name: str) -> str | None:
    """Why this cannot be a class name, with the remedy."""
    if not 1 <= len(name) <= MAX_CLASS_LENGTH:
        return f"a class name has 1 to {MAX_CLASS_LENGTH} characters, and this one has {len(name)}"
    if not name.isprintable():
        return f"{name!r} holds a character that cannot be printed: remove it"
    if name.casefold() in ("unknown", "-1", "unsure", "bad data", "bad_data"):
        return f"{name!r} stands for the lack of a class: name what happened, or answer `unsure`"
    return None


class Review(Section):
    """The review queue."""

    classes: list[str] = Field(default_factory=list, max_length=MAX_CLASSES - 1)
    """Classes with a preset key on the review screen, in this order and spelling. Operators can add more."""
    capacity: int = Field(1000, ge=20, le=5000)
    """How many events of each kind may wait. Beyond this, near-duplicates leave the queue, not the store."""
    random_share: float = Field(0.1, ge=0, le=1)
    """The share of incidents that is sampled at random and shown without the guess, to measure accuracy."""
    accuracy_window: int = Field(200, ge=1)
    """How many of the newest labels from that random sample make up the running accuracy."""
    claim_s: float = Field(600.0, gt=0, le=86_400)
    """How long an incident on one operator's screen is withheld from other operators."""

    @model_validator(mode="after")
    def _classes_can_be_told_apart(self) -> Self:
        names = [" ".join(name.split()) for name in self.classes]
        problems = [problem for name in names if (problem := class_problem(name))]
        if len({name.casefold() for name in names}) < len(names):
            problems.append("a class is named twice: name each once")
        if problems:
            raise ValueError("classes: " + "; ".join(problems))
        return self
