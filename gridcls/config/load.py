"""Reads gridcls.toml and the environment, and reports every problem at once."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from gridcls.config.settings import Settings
from gridcls.errors import UserError

DEFAULT_PATH = Path("gridcls.toml")
_SECRETS = ("password", "secret", "token")


def load(path: Path = DEFAULT_PATH) -> Settings:
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist. Run `gridcls init` to write one, or give --config."
        ) from None
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as TOML: {error}") from None
    settings = validate(_merge(written, environment()), str(path))
    store = settings.store.model_copy(update={"path": path.parent.absolute() / settings.store.path})
    return settings.model_copy(update={"store": store})


def validate(values: Mapping[str, Any], where: str = "the settings") -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        lines = "\n".join(f"  {_describe(problem)}" for problem in error.errors())
        raise UserError(f"Correct these in {where} or in the GRIDCLS_ variables:\n{lines}") from None


def environment() -> dict[str, Any]:
    """What variables such as GRIDCLS_KAFKA__TOPIC set, by section."""
    sections: dict[str, Any] = {
        name: (field.annotation, None) for name, field in Settings.model_fields.items()
    }
    shape = create_model("Environment", __base__=BaseSettings, **sections)
    try:
        return EnvSettingsSource(shape, env_prefix="GRIDCLS_", env_nested_delimiter="__")()
    except SettingsError as error:
        raise UserError(f"A GRIDCLS_ variable cannot be read ({error}). Write lists as JSON.") from None


def _merge(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for key, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if both_tables else value
    return merged


def _describe(problem: ErrorDetails) -> str:
    field = ".".join(str(part) for part in problem["loc"]) or "settings"
    # An unknown key may be a misspelt `password`, so its value is never shown.
    if problem["type"] == "extra_forbidden":
        return f"{field}: no such setting; remove it or check its spelling"
    if problem["type"] == "missing":
        return f"{field}: missing; add it"
    message = problem["msg"].removeprefix("Value error, ")
    hidden = isinstance(problem["input"], dict | list) or any(word in field for word in _SECRETS)
    return f"{field}: {message}" if hidden else f"{field} = {problem['input']!r}: {message}"
