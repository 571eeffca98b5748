"""What a SOURCE and a `value_type` are, and the entry points that take one.

Each kind of source imports its own reader, so that a command starts quickly.
"""

import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, WrongKindError, kind_of, naming
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._signatures import libraries

_Path = str | os.PathLike[str]


class Saved(NamedTuple):
    """A saved computation."""

    path: Path
    data: bytes


class Held(NamedTuple):
    """The tensors of a model file, or of type text."""

    source: str
    inventory: Inventory
    text: str | None = None


def read(path: _Path) -> Inventory:
    """Lists the tensors in a model file, without TensorFlow and without reading values.

        >>> fedcount.read("model.keras").parameters
        1663370

    Args:
      path: A checkpoint (its prefix, any of its files, or its folder), a SavedModel, a
        GraphDef, a `.meta`, a Keras file, safetensors or npz. Or a saved computation,
        which gives its signature; or type text; or a report of `fedcount count --json`.

    Raises:
      FedcountError: If the file is missing, damaged, or of a format that isn't read.
    """
    file = _as_path(path)
    with naming(file):
        return inventory_of(_open(file))


def payload(source: Any, value_type: Any = None) -> Payload:
    """Says what one client receives and sends in one round, without running it.

        >>> sent = fedcount.payload(tff.learning.compression_aggregator(), model)
        >>> sent.up.bytes
        1919720

    Args:
      source: A learning, iterative or aggregation process; a computation of TFF or
        federated-language; the path of a saved computation, or of a report of
        `fedcount payload --json`; or an aggregator factory.
      value_type: What a factory aggregates: anything that `describe` takes, an
        `Inventory`, or the `os.PathLike` of a model file. Of a model, it means the
        floating-point trainable weights.

    Raises:
      FedcountError: If the computation is damaged, or uses an unknown intrinsic.
    """
    return sent_by(*round_of(source, value_type))


def save_computation(source: Any, path: _Path, value_type: Any = None) -> None:
    """Writes a round in TFF's own format, for `payload` to read with no TensorFlow.

        >>> fedcount.save_computation(process, "fedavg.pb")

    The file is replaced whole or not at all. `source` and `value_type` are as for `payload`.
    """
    target = _as_path(path)
    source, notes = round_of(source, value_type)
    if isinstance(source, Payload):
        raise FedcountError("a report holds figures only, and no computation to save")
    warn(notes)
    if isinstance(source, Saved):
        disk.write_file(target, source.data)
    else:
        proto = libraries.proto_of(libraries.computation_of(source))
        disk.write_file(target, proto.SerializeToString(deterministic=True))


def map_reduce_form(source: Any, value_type: Any = None) -> Any:
    """Compiles a round to TFF's `MapReduceForm`, which takes TFF some seconds.

        >>> form = map_reduce_form(tff.learning.robust_aggregator(), "float32[200,300]")

    The form doubles an unweighted `federated_mean`: it sends a weight for each element.
    `payload` says what the computation itself sends.

    Args:
      source: An aggregation process, a learning process, or an aggregator factory.
      value_type: What a factory aggregates, as for `payload`.

    Raises:
      FedcountError: If TFF can't compile it, as with a round of several phases.
    """
    from fedcount._rounds import map_reduce

    if isinstance(source, str | os.PathLike):
        raise WrongKindError("only a live process or factory compiles; for a file, use `payload`")
    source, notes = round_of(source, value_type)
    warn(notes)
    return map_reduce.compile_form(source)


def aggregated_scalar_count(source: Any, value_type: Any = None) -> int:
    """Counts the scalars that one client contributes in TFF's `MapReduceForm`.

        >>> aggregated_scalar_count(tff.learning.robust_aggregator(), "float32[200,300]")
        60007

    That form doubles an unweighted `federated_mean`. `payload(source).up.elements`
    doesn't, and is far quicker. The arguments are those of `map_reduce_form`.

    Raises:
      FedcountError: If an unknown shape or a sequence is aggregated.
    """
    from fedcount._rounds import map_reduce

    return map_reduce.scalars_in(map_reduce_form(source, value_type))


def resolve(source: str, folder: Path = Path()) -> Any:
    """Reads a SOURCE: a path, `file.py:name` or `package.module:name`, or type text.

    The result serves as an argument of `inventory_of` or `payload`, or as a `value_type`.
    """
    from fedcount._files import folders

    if source == "-":
        with naming("stdin"):
            return _standard_input()
    if not source.strip():
        raise FedcountError("the source is empty; give a path, file.py:name, or type text")
    path = folder / os.path.expanduser(source)
    if folders.exists(path):
        return _open(path)
    if ":" in source:
        from fedcount._signatures import references

        if references.is_reference(source):
            with naming(source):
                return references.load(source, folder)
    from fedcount._signatures import type_text

    if type_text.looks_like_a_type(source):
        return _typed("type text", source)
    return _open(path)


def is_round(found: Any) -> bool:
    return (
        isinstance(found, Saved | Payload)
        or libraries.is_factory(found)
        or libraries.computation_of(found) is not None
    )


def inventory_of(found: Any) -> Inventory:
    if isinstance(found, Held):
        return found.inventory
    if isinstance(found, Payload):
        raise FedcountError("this is a report of what a round sends; use `payload` or `compare`")
    if isinstance(found, Saved):
        from fedcount._rounds import transfers

        with naming(found.path):
            return transfers.signature_of(found.data)
    from fedcount._signatures.describe import describe

    return describe(found)


def value_of(found: Any, value_type: Any = None) -> Inventory | Payload:
    """Returns what a round sends, and what anything else holds."""
    if is_round(found):
        return payload(found, value_type)
    _check_no_value_type(value_type)
    return inventory_of(found)


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise WrongKindError(f"expected a path, not {kind_of(path)}")
    if not (name := os.fsdecode(path)) or "\0" in name:
        raise FedcountError(f"{name!r} is no path")
    return Path(name)


def _open(path: Path) -> Held | Saved | Inventory | Payload:
    from fedcount._files import formats

    with naming(path):
        found = formats.read(path)
        if not isinstance(found, formats.Other):
            return Held(str(path), found.inventory())
        if found.kind == "computation":
            return Saved(path, found.content)
        if found.kind == "report":
            return _report(found.content)
        return _typed(str(path), found.content)


def _report(document: dict[str, Any]) -> Inventory | Payload:
    from fedcount._core import stored_reports

    return stored_reports.from_dict(document)


def _typed(source: str, content: str) -> Held:
    from fedcount._signatures import type_text

    return Held(source, type_text.parse(content), content)


def _standard_input() -> Held | Saved | Inventory | Payload:
    from fedcount._files import foreign

    data = sys.stdin.buffer.read(limits.TEXT_BYTES.most + 1) if sys.stdin else b""
    limits.TEXT_BYTES.check(len(data))
    start = foreign.as_text(data[: foreign.HEAD_BYTES])
    if start is not None and foreign.is_json(start):
        return _report(text.json_object(data, "the report"))
    if start is not None:
        return _typed("stdin", text.decode(data))
    from fedcount._protos import federated

    if not federated.is_computation(data):
        raise FedcountError(
            "not type text, a report or a computation; give a model file by its path"
        )
    return Saved(Path("stdin"), data)


def round_of(source: Any, value_type: Any) -> tuple[Any, list[str]]:
    """Returns a live process or computation, a `Saved` or a `Payload`, and any warnings."""
    if libraries.is_factory(source):
        from fedcount._rounds import aggregators

        aggregated, notes = _aggregated(value_type)
        return aggregators.create(source, aggregated), notes
    _check_no_value_type(value_type)
    if isinstance(source, str | os.PathLike):
        source = _open(_as_path(source))
    if is_round(source):
        return source, []
    if isinstance(source, Held):
        raise FedcountError(
            f"{source.source}: holds tensors, but no round; `count` lists them, and it can be"
            " the value type of an aggregator factory"
        )
    raise WrongKindError(
        "expected a process, a computation, an aggregator factory or the path of a saved"
        f" computation, not {kind_of(source)}"
    )


def sent_by(built: Any, notes: Iterable[str]) -> Payload:
    """Takes what `round_of` returns."""
    from fedcount._rounds import transfers

    if isinstance(built, Payload):
        return built
    if isinstance(built, Saved):
        with naming(built.path):
            return transfers.payload_of(built.data)
    sent = transfers.payload_of(libraries.proto_of(libraries.computation_of(built)))
    return Payload(sent.transfers, warnings=(*notes, *sent.warnings))


def _check_no_value_type(value_type: Any) -> None:
    if value_type is not None:
        raise WrongKindError(
            "a value type is only for an aggregator factory, and this source is none"
        )


def _aggregated(value_type: Any) -> tuple[Any, list[str]]:
    from fedcount._signatures import value_types

    if value_type is None:
        raise WrongKindError(
            "an aggregator factory needs a value type, such as 'float32[200,300]' or a model:"
            " pass value_type, or --value-type to the command"
        )
    if isinstance(value_type, os.PathLike):
        value_type = _open(_as_path(value_type))
    if is_round(value_type):
        raise WrongKindError("a value type is what is aggregated, and can't be a round")
    if not isinstance(value_type, Held):
        return value_types.of_object(value_type)
    with naming(value_type.source):
        if value_type.text is None:
            return value_types.of_model(value_type.inventory)
        return value_types.of_object(value_type.text)


def warn(notes: Iterable[str]) -> None:
    """For the functions whose result has no place for warnings."""
    for note in notes:
        warnings.warn(note, stacklevel=3)
