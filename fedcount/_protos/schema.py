"""Declares messages in a private pool, as the default one clashes with TensorFlow's.

A message is a string of fields, each `[repeated | ONEOF:] TYPE NAME=NUMBER` and parted by
";". TYPE is a scalar, another message, `DataType`, or `map<KEY,VALUE>`.
"""

import re
import warnings
from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from fedcount._core.errors import damaged
from fedcount._protos import data_types

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {name.removeprefix("TYPE_").lower(): number for name, number in _Field.Type.items()}
_PACKAGE = "fedcount"
_IS_PROTOBUF_3 = not hasattr(message_factory, "GetMessageClass")


class Schema:
    def __init__(self, messages: Mapping[str, str]) -> None:
        file = descriptor_pb2.FileDescriptorProto(
            name="fedcount.proto", package=_PACKAGE, syntax="proto3"
        )
        _add_data_type(file.enum_type.add(name="DataType"))
        for name, fields in messages.items():
            _add_fields(file.message_type.add(name=name), fields)
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())
        self._classes: dict[str, Any] = {}
        # protobuf 3, which older releases of TFF pin, has only a factory's method for this.
        self._class_of = getattr(message_factory, "GetMessageClass", None) or getattr(  # noqa: B009
            message_factory.MessageFactory(self._pool), "GetPrototype"
        )

    def __getitem__(self, name: str) -> Any:
        if name not in self._classes:
            descriptor = self._pool.FindMessageTypeByName(f"{_PACKAGE}.{name}")
            self._classes[name] = self._class_of(descriptor)
        return self._classes[name]

    def try_parse(self, name: str, data: bytes) -> Any | None:
        kind = self[name]
        try:
            return _parsed_whole(kind, data) if _IS_PROTOBUF_3 else kind.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            return None

    def parse(self, name: str, data: bytes, what: str) -> Any:
        message = self.try_parse(name, data)
        if message is None:
            raise damaged(f"{what} can't be parsed")
        return message


def _parsed_whole(kind: Any, data: bytes) -> Any:
    """Parses with protobuf 3, which at a stray tag only warns, and returns what came before it."""
    message = kind()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        if message.MergeFromString(data) != len(data):
            raise DecodeError("not all of the data was read")
    return message


def unrolled(messages: Mapping[str, str], root: str, levels: int) -> dict[str, str]:
    """Copies recursive `messages` once a level. Below the last level, `root` is bytes.

    protobuf refuses to parse past 100 nested messages, and real rounds go deeper. Each
    parse of `root` + "0" goes `levels` down, and leaves the rest to be parsed in turn.
    """
    names = re.compile(rf"\b({'|'.join(messages)})\b")
    copies = {}
    for level in range(levels):
        renamed = {name: f"{name}{level}" for name in messages}
        renamed[root] = f"{root}{level + 1}" if level + 1 < levels else "bytes"
        for name, fields in messages.items():
            copies[f"{name}{level}"] = "".join(
                renamed.get(part, part) for part in names.split(fields)
            )
    return copies


def _add_data_type(enum: descriptor_pb2.EnumDescriptorProto) -> None:
    enum.value.add(name="DT_INVALID", number=0)
    for name, number, _ in data_types.TABLE:
        enum.value.add(name=name, number=number)
        enum.value.add(name=f"{name}_REF", number=number + data_types.REFERENCE_OFFSET)


def _add_fields(message: descriptor_pb2.DescriptorProto, fields: str) -> None:
    oneofs: dict[str, int] = {}
    for declaration in filter(None, fields.split(";")):
        *label, kind, name, number = declaration.replace("=", " ").split()
        field = message.field.add(name=name, number=int(number), label=_Field.LABEL_OPTIONAL)
        if kind.startswith("map<"):
            key, value = kind[4:-1].split(",")
            entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            _add_fields(entry, f"{key} key=1; {value} value=2")
            label, kind = ["repeated"], f"{message.name}.{entry.name}"
        if label == ["repeated"]:
            field.label = _Field.LABEL_REPEATED
        elif label:
            field.oneof_index = oneofs.setdefault(label[0].removesuffix(":"), len(oneofs))
        if kind in _SCALARS:
            field.type = _SCALARS[kind]
        else:
            field.type = _Field.TYPE_ENUM if kind == "DataType" else _Field.TYPE_MESSAGE
            field.type_name = f".{_PACKAGE}.{kind}"
    for name in oneofs:
        message.oneof_decl.add(name=name)
