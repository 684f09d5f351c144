"""The one exception that stands for a user's mistake."""


class UserError(Exception):
    """Bad input, settings or surroundings. The message names the cause and the remedy."""
