"""The `[input]` section: how another layout maps to sources, times and channel roles."""

from gridcls.config.section import Section


class Input(Section):
    """How messages and files map to sources, times and channels. Native input needs none of it."""
