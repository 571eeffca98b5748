"""Finds and reads a program's source files. It runs none of them."""

import ast
import contextlib
import functools
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from fedcount._core.app_files import AppFiles
from fedcount._rehearsal.request import Request

_MOST_NEAR, _MOST_FILES, _MOST_BYTES = 1000, 20_000, 20_000_000


class Source:
    """A module or a notebook. What can't be read or parsed has no text, or an empty tree."""

    def __init__(self, path: Path, cells: Iterable[str] | None = None) -> None:
        self.path, self._cells = path, cells

    @functools.cached_property
    def parts(self) -> list[bytes]:
        """The Python of a module, or of each of a notebook's code cells."""
        cells = self._cells
        if cells is None and self.path.suffix.lower() == ".ipynb":
            cells = _cells_of(self.path)
        if cells is None:
            return [content(self.path)]
        return [cell.encode(errors="replace") for cell in cells]

    def mentions(self, *words: str) -> bool:
        """Whether the text has any of the words, which is far quicker to tell than to parse."""
        return any(word.encode() in part for word in words for part in self.parts)

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.Module([one for part in self.parts for one in _statements(part)], [])

    def calls(self, *names: str) -> list[ast.Call]:
        """Returns the calls of functions or methods by these names, in the order of their lines."""
        return calls_in(self.tree, *names) if self.mentions(*names) else []


def calls_in(tree: ast.AST, *names: str) -> list[ast.Call]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return sorted((call for call in calls if called(call) in names), key=lambda call: call.lineno)


def called(call: ast.Call) -> str:
    """Returns the last name before the brackets, as `load` of `np.load(path)`."""
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def literal(node: ast.expr | None) -> object:
    """Returns the value of an expression that is written out, and None for any other."""
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return node and ast.literal_eval(node)
    return None


def content(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return path.read_bytes()
    return b""


def path_of(target: str, folder: str | Path) -> Path:
    """Returns the file of a script, or of a module that lies in the folder."""
    path = Path(os.path.normpath(Path(folder, target)))
    if os.path.isfile(path):
        return path
    path = Path(folder, *target.split("."))
    return path / "__main__.py" if os.path.isdir(path) else Path(f"{path}.py")


def of_target(request: Request) -> Source:
    return Source(path_of(request.target, request.folder), request.cells.values() or None)


def imported_by(main: Source, folder: str | Path) -> Iterator[Source]:
    """Yields `main`, and then the modules of the project that it leads to, the nearest first."""
    roots, found, seen = (main.path.parent, Path(folder)), [main], {main.path}
    files = AppFiles(*roots)
    for source in itertools.islice(found, _MOST_NEAR):
        yield source
        for path in _imported_files(source, roots):
            if path not in seen and os.path.isfile(path) and files.is_own(str(path)):
                seen.add(path)
                found.append(Source(path))


def near(request: Request) -> Iterator[Source]:
    """Yields the target, and the modules in its folder and in the packages below that."""
    target = Path(request.folder, request.target)
    yield of_target(request)
    pending, count = [target.parent if target.is_file() else Path(request.folder)], 0
    for folder in pending:
        with contextlib.suppress(OSError):
            for path in folder.iterdir():
                if (count := count + 1) > _MOST_NEAR:
                    return
                if path.suffix == ".py" and path != target:
                    yield Source(path)
                elif path.name.isidentifier() and not os.path.exists(path / "pyvenv.cfg"):
                    pending += [path] if path.is_dir() else []


def files_below(folder: Path) -> list[Path]:
    """Returns the nearest first, and none that is hidden or installed."""
    files: list[Path] = []
    folders = [folder]
    for parent in folders:
        with contextlib.suppress(OSError):
            for entry in sorted(parent.iterdir()):
                if not entry.is_dir():
                    files.append(entry)
                elif not entry.is_symlink() and not _is_foreign(entry):
                    folders.append(entry)
        if len(files) >= _MOST_FILES:
            break
    return files[:_MOST_FILES]


def among(files: Iterable[Path]) -> list[Source]:
    """Returns the modules and notebooks."""
    return [Source(file) for file in files if file.suffix.lower() in (".py", ".ipynb")]


def _statements(text: str | bytes) -> list[ast.stmt]:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text).body
    return []


def _is_foreign(folder: Path) -> bool:
    return (
        folder.name.startswith(".")
        or folder.name in ("site-packages", "node_modules")
        or os.path.exists(folder / "pyvenv.cfg")
    )


def _imported_files(source: Source, roots: Iterable[Path]) -> Iterator[Path]:
    """Yields each file that one of its imports might mean."""
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Import):
            homes, modules = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            homes = source.path.parents[node.level - 1 : node.level] if node.level else roots
            modules = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for home, module in itertools.product(homes, modules):
            path = home
            for name in filter(None, module.split(".")):
                path /= name
                yield from (Path(f"{path}.py"), path / "__init__.py")


def _cells_of(path: Path) -> list[str]:
    from fedcount._rehearsal import cells  # Only the parent can read a notebook.

    with contextlib.suppress(OSError, ValueError):
        return list(cells.read(path).values())
    return []
