"""The one rule for which files are an app's own, and which are its libraries'."""

import functools
import linecache
import os
import sysconfig
from collections.abc import Iterable
from pathlib import Path

_INSTALLED = frozenset(["site-packages", "dist-packages"])
# Libraries, even where they are installed from a checkout.
_LIBRARIES = frozenset("fedcount torch numpy jax keras transformers peft".split())
_OF_A_PROJECT = (".git", "pyproject.toml", "setup.py", "requirements.txt", "README.md")


class AppFiles:
    """Tells the app's own sources from its libraries': any that is not installed is its own.

    An environment may lie in one of the app's `folders`, and one of them in an environment.
    """

    def __init__(self, *folders: str | os.PathLike[str]) -> None:
        self.folders = tuple(Path(folder).resolve() for folder in folders)
        self._standard = Path(sysconfig.get_path("stdlib")).resolve()
        self._libraries = _LIBRARIES
        self.is_own = functools.cache(self._is_own)

    def include(self, folder: str) -> None:
        """Counts a further folder as the app's own, such as its package where that is installed."""
        self.folders += (Path(folder).resolve(),)
        self.is_own.cache_clear()

    def exclude(self, *packages: str) -> None:
        """Counts these packages as libraries, even where they are installed from a checkout."""
        self._libraries |= set(packages)
        self.is_own.cache_clear()

    def folder_with(self, module: str) -> Path | None:
        """Returns the folder of the app's from which a top-level module or package would import.

        It is one of the app's folders or the project above one, or the `src` or `lib` in those.
        """
        above = [folder.parent for folder in self.folders if _is_a_project(folder.parent)]
        for folder in (*self.folders, *above):
            for home in (folder, folder / "src", folder / "lib"):
                if (home / f"{module}.py").is_file() or any((home / module).glob("*.py")):
                    return home
        return None

    def name(self, file: str) -> str:
        """Returns the path as the user knows it, from the first folder where it lies in that."""
        path = Path(os.path.abspath(file))
        is_inside = path.is_relative_to(self.folders[0])
        return (path.relative_to(self.folders[0]) if is_inside else path).as_posix()

    def innermost(self, lines: Iterable[tuple[str, int]]) -> tuple[str | None, str | None]:
        """Returns the place and the text of the first of `lines` that is the app's own."""
        for file, number in lines:
            if self.is_own(file):
                code = linecache.getline(file, number).strip()
                return f"{self.name(file)}:{number}", code or None
        return None, None

    def _is_own(self, file: str) -> bool:
        # Cython names a library's sources by relative paths, which would seem to be in the app.
        is_cython = file.endswith((".pyx", ".pxd", ".pxi")) and not os.path.exists(file)
        if is_cython or file.startswith("<"):
            return False
        for folder in Path(os.path.realpath(file)).parents:
            if folder.name in _INSTALLED or folder == self._standard:
                return False
            if folder.name in self._libraries and _is_a_top_package(folder):
                return False
            if folder in self.folders:
                break
        return True


def _is_a_top_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists() and not (folder.parent / "__init__.py").exists()


def _is_a_project(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in _OF_A_PROJECT)
