"""Where a model was found."""

from pathlib import Path
from typing import NamedTuple


class Located(NamedTuple):
    """A model's file, or a prefix or folder that has a `reader` of its own.

    Attributes:
      path: What to read.
      reader: "module:function" in this package, which takes `path`.
      warnings: How it was chosen.
      more: Other files that count with it: shards that have no index, or an adapter.
      missing: Why it is only a part of a model, if it is.
    """

    path: Path
    reader: str = ""
    warnings: tuple[str, ...] = ()
    more: tuple[Path, ...] = ()
    missing: str = ""

    def warning(self, *warnings: str) -> "Located":
        return self._replace(warnings=(*warnings, *self.warnings))
