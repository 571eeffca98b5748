"""Whether a file is there. A link to nothing is an error, as it stands for a lost file.

Such links are what a cache or a git-annex leaves when it drops a file's content.
"""

import os
from pathlib import Path

from fedcount._core import disk
from fedcount._core.errors import MissingFileError, excerpt, naming


def check_not_dangling(path: Path) -> None:
    if os.path.islink(path) and not os.path.exists(path):
        raise MissingFileError(f"a link to {excerpt(os.readlink(path))}, which is missing")


def check_file(path: Path) -> None:
    check_not_dangling(path)
    disk.check_regular(path)


def check_named(path: Path) -> None:
    """Refuses a link to nothing, and names it, as the user didn't give this path."""
    with naming(path):
        check_not_dangling(path)


def is_there(path: Path) -> bool:
    """Whether a file that may be absent exists. A link to nothing is an error."""
    check_named(path)
    return os.path.exists(path)
