"""Finds the `th` binary."""

import functools
import os
import shutil
from pathlib import Path

from .job import Error, StrPath


def find(named: StrPath | None) -> str:
    found = shutil.which(named) if named else beside_package() or shutil.which("th")
    if not found:
        raise Error(f"{os.fspath(named or 'th')!r} is not a program. Install the wheel, or pass th=PATH")
    return os.fspath(found)


@functools.cache
def beside_package() -> str | None:
    """The wheel's own, which is not on PATH while its environment is not active."""
    from importlib import metadata  # Slow to import, and `th=` does without it.

    installed = metadata.distributions(name="th-sandbox", path=[str(Path(__file__).parents[1])])
    paths = (str(file.locate()) for one in installed for file in one.files or () if file.name == "th")
    return next(filter(os.path.isfile, paths), None)
