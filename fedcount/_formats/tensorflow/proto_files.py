"""Reads a SavedModel, a meta graph or a GraphDef, binary or text, and tells them apart."""

import re
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, damaged
from fedcount._formats import placeholders
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import GraphKind, Graphs
from fedcount._protos import tensorflow

_OP = re.compile(r"[A-Za-z_][\w>.\-/]*")
_TEXT_STARTS: dict[GraphKind, tuple[str, ...]] = {
    "SavedModel": ("saved_model_schema_version", "meta_graphs"),
    "MetaGraphDef": ("meta_info_def", "graph_def"),
    "GraphDef": ("node", "library", "versions"),
}
_FIRST_FIELD = re.compile(r"(?:\s|#[^\n]*\n)*(\w+)\s*[:{<]")


def read_binary(file: Candidate) -> Graphs | None:
    for kind in _TEXT_STARTS:
        message = tensorflow.graphs().try_parse(kind, file.message)
        if message is not None and (metas := _meta_graphs(kind, message)):
            return Graphs(file.path, kind, metas, is_whole=True)
    return None


def read_text(file: Candidate) -> Graphs | None:
    field = _FIRST_FIELD.match(file.start or "")
    kind = next((k for k, names in _TEXT_STARTS.items() if field and field[1] in names), None)
    if kind is None:
        return None
    content = text.decode(disk.read_bytes(file.path, limits.TEXT_PROTO_BYTES))
    message, is_whole = parse_text(tensorflow.graphs()[kind], content)
    if not (metas := _meta_graphs(kind, message)):
        raise damaged(f"the {kind} has no nodes, or a node with no name or op")
    return Graphs(file.path, kind, metas, is_whole)


def read_meta_graph(path: Path) -> Any:
    file = Candidate(path)
    placeholders.refuse(file)
    found = read_text(file) or read_binary(file)
    if found is None or found.kind != "MetaGraphDef":
        raise damaged("not a meta graph")
    return found.metas[0]


def _meta_graphs(kind: str, message: Any) -> list[Any]:
    """Returns a message's meta graphs if each has real nodes, as other bytes may parse too."""
    if kind == "GraphDef":
        message = tensorflow.graphs()["MetaGraphDef"](graph_def=message)
    metas = list(message.meta_graphs) if kind == "SavedModel" else [message]
    graphs = [meta.graph_def.node for meta in metas]
    is_real = all(graphs) and all(n.name and _OP.fullmatch(n.op) for nodes in graphs for n in nodes)
    return metas if is_real else []


def parse_text(message_class: Any, content: str) -> tuple[Any, bool]:
    """Returns the message, and whether it has all that the text has."""
    from google.protobuf import text_format

    try:
        try:
            return text_format.Parse(content, message_class()), True
        except text_format.ParseError:
            return text_format.Parse(content, message_class(), allow_unknown_field=True), False
    except RecursionError:
        raise FedcountError("the protobuf text is nested too deeply") from None
    except (text_format.ParseError, ValueError, TypeError, OverflowError) as error:
        raise damaged(f"the protobuf text can't be parsed at {str(error)[:200]}") from None
