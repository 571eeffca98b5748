"""From what a user passes to a `Source`. Each kind imports its own reader, to start quickly."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fedcount._core.errors import FedcountError, WrongKindError, excerpt, naming, type_name
from fedcount._core.inventory import Inventory
from fedcount._core.loaded import is_a
from fedcount._core.sources import A_ROUND, Source, of_value

if TYPE_CHECKING:
    from fedcount._sources.interpreters import Interpreter

_COMPARABLE = "can't compare {}; pass a process, a computation, a run, a model, a type or a path"
_DESCRIBABLE = (
    "can't describe {}; pass a type, type text, a computation, a model, a tf.Graph, or a nest of"
    " arrays"
)


def interpreter(python: object, folder: Path = Path()) -> Interpreter | None:
    """Finds the Python that `--python` names. Its processes last as long as the result does."""
    if python is None:
        return None
    from fedcount._rehearsal import launching
    from fedcount._sources.interpreters import Interpreter

    if not isinstance(python, str | os.PathLike):
        raise WrongKindError(f"python must be the path of an interpreter, not {type_name(python)}")
    return Interpreter(launching.interpreter(os.fspath(python), str(folder)))


def source_in(python: Interpreter | None, source: Any) -> Any:
    """Returns `source` built in `python`, where it must be a reference; with none, as it is."""
    return source if python is None else command_line(reference_text(source), python=python)


def option_in(python: Interpreter | None, value: Any) -> Any:
    """Returns a reference built in `python`, and any other value as it is."""
    return source_in(python, value) if python and _is_reference(value) else value


def reference_text(source: object) -> str:
    """Returns a source that another interpreter can build, and refuses any other."""
    if not _is_reference(source):
        given = excerpt(source) if isinstance(source, str) else type_name(source)
        raise WrongKindError(f'with python, the source must be "file.py:name", not {given}')
    return str(source)


def _is_reference(value: object) -> bool:
    from fedcount._sources import references

    return isinstance(value, str) and references.is_reference(value)


def command_line(text: str, folder: Path = Path(), python: Interpreter | None = None) -> Source:
    """Reads a SOURCE: a path, type text, or a reference, which is built in `python` if given."""
    from fedcount._formats.locating import folders

    if text == "-":
        from fedcount._formats import piped

        with naming("stdin"):
            return piped.read(sys.stdin.buffer if sys.stdin else io.BytesIO(), "stdin")
    if not text.strip():
        raise FedcountError("the source is empty; give a path, file.py:name, or type text")
    path = folder / os.path.expanduser(text)
    if folders.exists(path):
        return file(path)
    if ":" in text and _is_reference(text):
        with naming(text):
            return _built(text, folder, python)
    from fedcount._signatures import type_text

    return type_text.holder(text, "type text") if type_text.looks_like_a_type(text) else file(path)


def _built(text: str, folder: Path, python: Interpreter | None) -> Source:
    if python is not None:
        from fedcount._sources import replies

        return named(replies.build(text, folder, python, {}))
    from fedcount._sources import references

    source: Source = references.load(text, folder, named)
    return source


def file(path: object) -> Source:
    from fedcount._formats import piped, reading

    found = as_path(path)
    check_is_no_app(found)
    if not _is_pipe(found):
        return reading.source_at(found)
    with naming(found), found.open("rb") as stream:
        return piped.read(stream, str(found))


def check_is_no_app(path: Path) -> None:
    if path.name != "pyproject.toml" and not os.path.isfile(path / "pyproject.toml"):
        return
    from fedcount._rehearsal.flower import apps

    if apps.is_app(path):
        raise FedcountError(
            f"{path}: this is a Flower app, which only `fedcount rehearse`, `sweep` and a budget's"
            " `app` run; `rehearse --json` stores a run for the other commands, and a model file in"
            " the folder can be given by its own path"
        )


def _is_pipe(path: Path) -> bool:
    """Whether `path` is a named pipe, as a shell's `<(command)` gives."""
    with contextlib.suppress(OSError):
        return path.is_fifo()
    return False


def sending(value: object, arguments: object = None) -> Source:
    """Reads an argument that should be a round. Here a `str` is a path."""
    if arguments is not None:
        from fedcount._frameworks import objects

        return objects.traced(value, arguments)
    if isinstance(value, str | os.PathLike):
        return file(value)
    return _live(value, f"expected {A_ROUND}, not {{}}", purpose="anything")


def holding(value: object, complaint: str = _DESCRIBABLE) -> Source:
    """Reads an argument that should hold tensors. Here a `str` is type text."""
    return _live(value, complaint, purpose="shapes")


def compared(value: object) -> Source:
    """Reads an entry of a comparison. Here a `str` is a path, or else type text."""
    if isinstance(value, str):
        from fedcount._formats.locating import folders
        from fedcount._signatures import type_text

        if folders.exists(as_path(value)) or not type_text.looks_like_a_type(value):
            return file(value)
    found = _live(value, _COMPARABLE, purpose="anything")
    if found.needs_value_type:
        raise WrongKindError(
            "an aggregator factory needs a value type; pass fedcount.payload(factory, value_type)"
        )
    return found


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise WrongKindError(f"expected a path, not {type_name(path)}")
    if not (name := os.fsdecode(path)) or "\0" in name:
        raise FedcountError(f"{name!r} is no path")
    return Path(name)


def named(value: object) -> Source:
    """Reads the object that a reference names. Here a `str` is type text."""
    return _live(value, _DESCRIBABLE, purpose="anything")


def _live(value: object, complaint: str, purpose: Literal["anything", "shapes"]) -> Source:
    """Recognises any object, or raises `complaint`, with the object's type in its braces."""
    if found := _plain(value):
        return found
    if is_a(value, "fedcount._meter", "Meter"):
        raise WrongKindError("a Meter only counts; pass its `recorded`, which is the run")
    from fedcount._frameworks import objects

    call = objects.call_without_trace if purpose == "shapes" else objects.call_directly
    built = objects.built(value, call, _plain)
    if not isinstance(built, Source):
        raise WrongKindError(complaint.format(type_name(built)))
    return built


def _plain(value: Any) -> Source | None:
    """Returns the source for a value of fedcount's, a path or type text, and else `None`."""
    from fedcount._core.payload import Payload
    from fedcount._core.run import Run

    if isinstance(value, Source):
        return value
    if isinstance(value, Inventory | Payload | Run):
        return of_value(value)
    if isinstance(value, os.PathLike):
        return file(value)
    return _type_text(value) if isinstance(value, str) else None


def _type_text(text: str) -> Source:
    from fedcount._signatures import type_text

    try:
        return type_text.holder(text, "")
    except FedcountError as error:
        if os.path.exists(text):
            raise FedcountError(f"{error}; to count the file {text}, use `fedcount.read`") from None
        raise
