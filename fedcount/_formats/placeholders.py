"""What is found under a model's name when the model itself never arrived."""

import re
from pathlib import Path

from fedcount._core.errors import FedcountError, naming
from fedcount._formats.candidate import Candidate

_FAILED = "the download may have failed"
# How its text starts, and what the file then is.
_SIGNS = (
    (r"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (r"/annex/objects/", "a git-annex pointer, not the file itself; run `git annex get`"),
    (r"(?is)\s*(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>])", f"a web page; {_FAILED}"),
    # Type text has neither a declaration, a comment nor a closing tag.
    (r"(?s)\s*<(\?xml|!--|.*</[\w:.-]+>)", f"an XML or HTML page, as of an error; {_FAILED}"),
)


def refuse(file: Candidate) -> None:
    if not file.head:
        raise FedcountError("the file is empty")
    if not any(file.head):
        raise FedcountError(
            f"its first {len(file.head):,} bytes are all zero, as in no model;"
            " a download or a copy may not have finished"
        )
    for pattern, what in _SIGNS if file.start else ():
        if re.match(pattern, file.start or ""):
            raise FedcountError(what)


def check_is_real(path: Path) -> None:
    """Refuses a placeholder. The error names it, as the user didn't give this path."""
    with naming(path):
        refuse(Candidate(path))
