"""`gridcls backup` and `gridcls restore`."""

import shutil
import signal
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel, SecretStr

from gridcls.cli.common import ConfigPath, out, plain
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError
from gridcls.reports import times
from gridcls.store import backup as backups
from gridcls.store import restore_gap
from gridcls.store.database import Store


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, which only you will be able to read.")],
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Copy the state and the config, without its secrets. The daemon may go on running."""
    from gridcls.probe.config_text import toml_text

    settings = load(config)
    # Written anew, since a comment may hold a password too.
    written = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a partial folder is removed
    contents = backups.write(settings, toml_text(_without_secrets(written, settings)), folder)
    out.print(plain(f"Wrote {folder}. `gridcls restore` puts it back."), soft_wrap=True)
    if contents.damaged_models:
        raise UserError(_without_models(contents))


def restore(
    folder: Annotated[Path | None, typer.Argument(help="What `gridcls backup` wrote.")] = None,
    accept_gap: Annotated[
        bool,
        typer.Option("--accept-gap", help="Do without the events since the backup, and end the warning."),
    ] = False,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Put a backup into an empty state folder, and say what it lacks."""
    if folder:
        _put_back(folder, config)
    elif not accept_gap:
        raise UserError("Name the folder that `gridcls backup` wrote.")
    with Store(load(config)) as store:  # which warns of the gap
        if accept_gap:
            store.set_fact(restore_gap.FACT, None)
            out.print("Accepted: that warning ends here.")


def _without_secrets(table: dict[str, Any], section: BaseModel) -> dict[str, Any]:
    kept = {}
    for key, written in table.items():
        setting = getattr(section, key, None)
        if not isinstance(setting, SecretStr):
            kept[key] = _without_secrets(written, setting) if isinstance(setting, BaseModel) else written
    return kept


def _put_back(folder: Path, config: Path) -> None:
    contents = backups.check(folder)
    if not config.exists():
        shutil.copyfile(folder / backups.CONFIG, config)
        out.print(plain(f"Wrote {config} from the backup. It holds no secret."), soft_wrap=True)
    settings = load(config)
    state = settings.store.path
    backups.restore(folder, state)
    since = times.moment(contents.began_at, settings.display.time_zone, "seconds")
    out.print(plain(f"Restored {state} as of {since}."), soft_wrap=True)
    out.print(
        "It lacks the events, labels and models that came later. Replay any recordings since then again.",
        soft_wrap=True,
    )
    if contents.damaged_models:
        out.print(_without_models(contents), soft_wrap=True)


def _without_models(contents: backups.Contents) -> str:
    return (
        f"The backup lacks the files of model {', '.join(contents.damaged_models)}, which were missing or "
        "damaged. If that is the active one, run `gridcls model rollback`."
    )
