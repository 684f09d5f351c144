"""The `[review]` section: what operators are asked to label."""

from gridcls.config.section import Section


class Review(Section):
    """The review queue."""
