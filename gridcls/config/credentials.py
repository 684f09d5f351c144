"""What the settings of every server that gridcls logs in to have in common."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from gridcls.errors import UserError


def url_problems(name: str, url: str | None) -> list[str]:
    """They never quote the URL, which may hold a password."""
    if url is None:
        return []
    try:
        parts = urlsplit(url)
        if parts.username is not None:
            return [f"{name} holds a login, which would reach the log: give it in its own settings"]
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_token(url):
            return []
    except ValueError:
        pass
    return [f"{name} must be an address such as https://host:port/path"]


def is_token(text: str) -> bool:
    """Whether it can go in a header as it is."""
    return bool(re.fullmatch(r"[!-~]+", text))


def secret(given: SecretStr | None, file: Path | None, name: str) -> str:
    """The setting `name`, or else what is now in the file `name`_file."""
    if given:
        return given.get_secret_value()
    if not file:
        variable = "GRIDCLS_" + name.replace(".", "__").upper()
        raise UserError(f"This command has to log in, and has no {name}. Set {variable} or {name}_file.")
    try:
        return file.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, UnicodeDecodeError):
        raise UserError(f"Cannot read {name}_file {file} as UTF-8 text.") from None
