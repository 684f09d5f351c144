"""Starts the `gridcls` command as a real process, in a fraction of the usual time.

Each is forked from a server that has done the imports and nothing else, so tests need not wait for torch.
"""

import multiprocessing
import os
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "gridcls.cli.main",
        "gridcls.model.saved",
        "gridcls.stream.daemon",
        "gridcls.readers.files.recordings",
        "pytest",
    ]
)


def launch(arguments, folder, env, stdout, stderr):
    for file in (stdout, stderr):
        file.touch()
    values = [str(argument) for argument in arguments], folder, dict(os.environ) | env, stdout, stderr
    process = _CONTEXT.Process(target=_main, args=values, daemon=True)
    process.start()
    return process


def _main(arguments, folder, env, stdout, stderr):
    from gridcls.cli.main import main

    os.chdir(folder)
    os.environ.update(env)
    for number, file in ((1, stdout), (2, stderr)):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), number)
    sys.argv = ["gridcls", *arguments]
    main()
