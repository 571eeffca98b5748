"""What is found under a model's name when the model itself never arrived."""

import re
from pathlib import Path

from fedcount._core.errors import FedcountError, naming
from fedcount._formats.candidate import Candidate

# The first bytes, and what the file then is.
_SIGNS = (
    (rb"\Z", "the file is empty"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (rb"/annex/objects/", "a git-annex pointer, not the file itself; run `git annex get`"),
    (rb"(?i)\s*<(!doctype html|html[ >])", "a web page; the download may have failed"),
)


def refuse(file: Candidate) -> None:
    for pattern, what in _SIGNS:
        if re.match(pattern, file.head, re.DOTALL):
            raise FedcountError(what)


def check_is_real(path: Path) -> None:
    """For a file that another one names."""
    with naming(path):
        refuse(Candidate(path))
