"""Finds the command that would rehearse a folder's program. It reads files, and runs none."""

import ast
import contextlib
import itertools
import os
import re
import shlex
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedcount._rehearsal import cells
from fedcount._rehearsal.request import Request

SIMULATIONS = frozenset(["start_simulation", "run_simulation"])
CLIENTS = frozenset(["start_client", "start_numpy_client"])
ENTRIES = SIMULATIONS | CLIENTS | {"start_server"}

_MOST_FILES, _MOST_BYTES, _MOST_SHOWN = 20_000, 20_000_000, 4
_NUMBERS_A_CLIENT = re.compile(
    r"-*((.*[-_])?(client|node|partition|rank|cid)|(client|node|part\w*|site|user|worker|device)?"
    r"[-_]?(id|idx|index)|(client|node)[-_]?(no|number))"
)
_STARTS_WORKERS = re.compile(r"\bProcess[()]")


class _Script(NamedTuple):
    """`entries` has those of Flower's functions that it calls."""

    path: Path
    tree: ast.Module
    entries: frozenset[str]


def for_folder(folder: Path, working_folder: Path, but: Path | None = None) -> str:
    """Returns "; try `fedcount rehearse …`", or nothing. No command is for the script `but`."""
    files = list(itertools.islice(_files(folder), _MOST_FILES))
    scripts = [script for script in map(_read, files) if script and script.entries]
    commands = [
        _app_command(file.parent, working_folder)
        for file in files
        if file.name == "pyproject.toml" and b"serverapp" in _content(file)
        if file.parent != folder
    ]
    clients = [script for script in scripts if script.entries & CLIENTS]
    for script in scripts:
        if script.entries & SIMULATIONS or script in clients:
            if script.entries - CLIENTS and script.path != but:
                commands.append(_command(script, None, working_folder))
        elif clients:
            commands.append(_command(script, _nearest(clients, script), working_folder))
    shown = " or ".join(f"`{command}`" for command in commands[:_MOST_SHOWN])
    more = f", or one of {len(commands) - _MOST_SHOWN:,} more" * (len(commands) > _MOST_SHOWN)
    return f"; try {shown}{more}" if commands else ""


def for_script(request: Request, *, of_itself: bool = False) -> str:
    """The same, for the files beside a script that doesn't fit as it was given."""
    path = Path(request.folder, request.target)
    if not path.is_file():
        path = Path(request.folder, *request.target.split(".")).with_suffix(".py")
    for folder in path.parents[:2]:
        if b"serverapp" in _content(folder / "pyproject.toml"):
            return f"; try `{_app_command(folder, Path(request.folder))}`"
    return for_folder(path.parent, Path(request.folder), None if of_itself else path)


def entries_in(target: str) -> frozenset[str]:
    """Returns those of `ENTRIES` that a script, a module or a notebook calls in its own text."""
    is_file = target.endswith((".py", ".ipynb"))
    script = _read(Path(target if is_file else f"{target.replace('.', '/')}.py"))
    return script.entries if script else frozenset()


def _files(folder: Path) -> Iterator[Path]:
    """Yields the nearest first, and none of an environment."""
    level = [folder]
    while level:
        parents, level = level, []
        for parent in parents:
            with contextlib.suppress(OSError):
                for entry in sorted(parent.iterdir()):
                    if not entry.is_dir():
                        yield entry
                    elif not entry.is_symlink() and not _is_foreign(entry):
                        level.append(entry)


def _is_foreign(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in ("site-packages", "node_modules")


def _content(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return path.read_bytes()
    return b""


def _read(path: Path) -> _Script | None:
    content = _content(path) if path.suffix in (".py", ".ipynb") else b""
    if not any(name.encode() in content for name in ENTRIES) or b"flwr" not in content:
        return None
    tree = _parsed(path, content)
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    called = {
        getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        for call in _calls(tree)
        if getattr(call.func, "id", None) not in defined
    }
    return _Script(path, tree, ENTRIES & called)


def _parsed(path: Path, content: bytes) -> ast.Module:
    tree = ast.Module([], [])
    with contextlib.suppress(ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for source in cells.read(path).values() if path.suffix == ".ipynb" else [content]:
            with contextlib.suppress(SyntaxError):
                tree.body += ast.parse(source).body
    return tree


def _calls(tree: ast.AST) -> Iterator[ast.Call]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def _nearest(clients: list[_Script], server: _Script) -> _Script:
    return max(clients, key=lambda client: len(os.path.commonpath([client.path, server.path])))


def _app_command(folder: Path, working_folder: Path) -> str:
    return shlex.join(["fedcount", "rehearse", os.path.relpath(folder, working_folder)])


def _command(script: _Script, client: _Script | None, working_folder: Path) -> str:
    """A script is run from its own folder, and a module from above its package."""
    package = _package_of(script)
    home = package.parent if package else script.path.parent

    def target(one: _Script) -> str:
        relative = Path(os.path.relpath(one.path, home))
        return ".".join(relative.with_suffix("").parts) if package else str(relative)

    words = ["fedcount", "rehearse", target(script)]
    if client:
        text = " ".join([shlex.quote(target(client)), *_arguments(client, is_client=True)])
        words += ["--client", text]
        if "{i}" in text or not _STARTS_WORKERS.search(ast.unparse(client.tree)):
            words += ["--nodes", str(_nodes(script))]
    arguments = " ".join(_arguments(script, is_client=False))
    command = shlex.join(words) + (f" -- {arguments}" if arguments else "")
    way = os.path.relpath(home, working_folder)
    return command if way == "." else f"cd {shlex.quote(way)} && {command}"


def _package_of(script: _Script) -> Path | None:
    """Returns the folder that the script imports as a package, by its name or relatively."""
    names, depth = set(), 0
    for node in ast.walk(script.tree):
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level:
            depth = max(depth, node.level)
        elif isinstance(node, ast.ImportFrom):
            names.add(str(node.module).partition(".")[0])
    for level, folder in enumerate(script.path.parents, 1):
        is_shadowed = any(
            (script.path.parent / f"{folder.name}{end}").exists() for end in ("", ".py")
        )
        if level == depth or (level <= 3 and folder.name in names and not is_shadowed):
            return folder if script.path.suffix == ".py" else None
    return None


def _arguments(script: _Script, *, is_client: bool) -> Iterator[str]:
    """Yields those that argparse requires, and the first that may tell a client its number."""
    lacks_number = is_client
    for call in _calls(_with_its_parser(script)):
        names = [one.value for one in call.args if isinstance(one, ast.Constant)]
        if getattr(call.func, "attr", None) != "add_argument" or not names:
            continue
        name = max(map(str, names), key=len)
        keywords = {one.arg: getattr(one.value, "value", None) for one in call.keywords}
        is_option = name.startswith("-")
        is_required = keywords.get("required") is True if is_option else "nargs" not in keywords
        is_number = lacks_number and bool(_NUMBERS_A_CLIENT.fullmatch(name))
        lacks_number = lacks_number and not is_number
        if is_required or is_number:
            yield from [name] if is_option else []
            yield "{i}" if is_number else "..."
    if lacks_number and "sys.argv[1]" in ast.unparse(script.tree):
        yield "{i}"


def _with_its_parser(script: _Script) -> ast.Module:
    """Returns the script, or the module beside it from which it imports its arguments."""
    if "add_argument" in ast.unparse(script.tree):
        return script.tree
    for node in script.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            path = script.path.with_name(f"{getattr(node, 'module', 0) or node.names[0].name}.py")
            if b"add_argument" in (content := _content(path)) and b"__main__" not in content:
                return _parsed(path, content)
    return script.tree


def _nodes(server: _Script) -> int:
    least = [
        keyword.value.value
        for call in _calls(server.tree)
        for keyword in call.keywords
        if re.fullmatch(r"min_\w+_clients", keyword.arg or "")
        if isinstance(keyword.value, ast.Constant) and type(keyword.value.value) is int
    ]
    return max([2, *least])
