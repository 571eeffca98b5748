"""Each parser that fedcount has, as a function of bytes, with inputs to start from.

A target may return, or raise `FedcountError`. Anything else is a fault.
"""

import contextlib
import io
import json
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

import fedcount
from fedcount._analysis import export, graph_summary, histogram
from fedcount._budgets import budget_file
from fedcount._comparing.scores import logs
from fedcount._computations import transfers
from fedcount._core import quantities, text
from fedcount._core.sources import Source
from fedcount._formats import reading
from fedcount._formats.tensorflow import graph_def
from fuzz import flax_files, on_device, pytorch
from tests.support import wire

# Values are read only below this, as the time that takes rightly grows with their number.
_FEW = 100_000


class Target(NamedTuple):
    run: Callable[[bytes, Path], object]
    seeds: list[bytes]


def attempt(name: str, data: bytes, folder: Path) -> None:
    with contextlib.suppress(fedcount.FedcountError):
        TARGETS[name].run(data, folder)


def _show(value: fedcount.Inventory | fedcount.Payload) -> None:
    json.dumps(value.to_dict(), allow_nan=False)
    value._repr_html_().encode()


def _quiet(label: str, total: int) -> Callable[[int], None]:
    return lambda amount: None


def _model(path: Path) -> None:
    contents = reading.read(path)
    if isinstance(contents, Source):
        _show(contents.value())
        return
    inventory = contents.inventory()
    _show(inventory)
    if inventory.elements < _FEW:
        histogram.of_weights(
            contents, bins=5, between=(1, 99), include=(), exclude=(), progress=_quiet
        )


def _write(folder: Path, name: str, data: bytes) -> Path:
    (folder / name).write_bytes(data)
    return folder / name


def _type_text(data: bytes, folder: Path) -> None:
    _show(fedcount.describe(text.decode(data)))


def _sizes(data: bytes, folder: Path) -> None:
    for parse in (
        quantities.parse_size,
        quantities.parse_rate,
        quantities.parse_count,
        quantities.parse_percent,
    ):
        with contextlib.suppress(fedcount.FedcountError):
            assert parse(data.decode(errors="replace")) >= 0


def _budgets(data: bytes, folder: Path) -> None:
    budget_file.load(_write(folder, "fedcount.toml", data))  # Loading runs no source.


def _scores(data: bytes, folder: Path) -> None:
    path = _write(folder, "log.csv", data)
    with contextlib.suppress(fedcount.FedcountError):
        logs.read(path, None, "step+1", "ours")
    found = logs.read(path, "accuracy", None, "ours").by_round
    assert found and min(found) >= 0
    json.dumps(found, allow_nan=False)


def _computation(data: bytes, folder: Path) -> None:
    with contextlib.suppress(fedcount.FedcountError):
        _show(transfers.signature_of(data))
    _show(transfers.payload_of(data))


def _file(data: bytes, folder: Path) -> None:
    _model(_write(folder, "input", data))


def _table(data: bytes, folder: Path) -> None:
    """The first byte picks the version and compression, and the rest gets sound checksums."""
    choice = data[0] if data else 0
    _write(folder, "v2.data-00000-of-00001", bytes(64))
    _model(
        _write(folder, "v1" if choice & 1 else "v2.index", wire.table(data[1:], choice >> 1 & 1))
    )


def _graph(data: bytes, folder: Path) -> None:
    (folder / "variables").mkdir(exist_ok=True)
    keys = (
        "w",
        "w/Adam",
        "w/.ATTRIBUTES/VARIABLE_VALUE",
        "w/.OPTIMIZER_SLOT/o/m/.ATTRIBUTES/VARIABLE_VALUE",
    )
    wire.checkpoint(folder / "variables/variables", dict.fromkeys(keys, np.ones(2, "f4")))
    path = _write(folder, "saved_model.pb", data)
    summary = graph_summary.summarize(path, None)
    constants = graph_def.constants(summary.meta.graph_def)
    shutil.rmtree(folder / "out", ignore_errors=True)
    if sum(tensor.elements or 0 for tensor in constants.tensors) < _FEW:
        export.write(summary, folder / "out", _quiet)
    _model(path)


def _safetensors(data: bytes, folder: Path) -> None:
    _file(len(data).to_bytes(8, "little") + data + bytes(8), folder)


def _keras(data: bytes, folder: Path) -> None:
    """Takes a config on the first line, and a dataset's path on each of the others."""
    config, *paths = data.decode(errors="replace").replace("\0", "").split("\n")
    weights = io.BytesIO()
    with h5py.File(weights, "w") as file, h5py.File(folder / "legacy.h5", "w") as legacy:
        legacy.attrs.update(model_config=config, layer_names=["d", "n"])
        for layer in ("d", "n"):
            legacy.create_group(layer).attrs["weight_names"] = paths[:8]
        for path in paths[:8]:
            with contextlib.suppress(ValueError, TypeError, OSError):
                file[path] = legacy[f"d/{path}"] = legacy[f"n/{path}"] = np.ones(
                    [2] * (len(path) % 2)
                )
    with contextlib.suppress(fedcount.FedcountError):
        _show(fedcount.read(folder / "legacy.h5"))
    _show(
        fedcount.read(
            _write(
                folder,
                "m.keras",
                _zip({"config.json": config.encode(), "model.weights.h5": weights.getvalue()}),
            )
        )
    )


def _zip(members: dict[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return output.getvalue()


def _npy() -> bytes:
    output = io.BytesIO()
    np.save(output, np.arange(6, dtype="f4").reshape(2, 3))
    return output.getvalue()


def _rounds() -> list[bytes]:
    ints = wire.struct_type(
        {"a": wire.tensor(2, dtype=wire.INT32), "b": wire.tensor(dtype=wire.INT32)}
    )
    argument, member = wire.reference("arg"), wire.tensor(3)
    clients, server = wire.at("clients", member), wire.at("server", member)
    local = wire.field(1, wire.function_type(member, ints)) + wire.field(2, b"")
    mapped = wire.call(
        wire.intrinsic("federated_map", clients, clients), wire.items([local, argument])
    )
    keys = wire.struct_type([clients, server, server, wire.function_type(member, member)])
    select = wire.intrinsic(
        "federated_select", keys, wire.at("clients", wire.field(3, wire.field(1, member)))
    )
    sliced = wire.call(
        select, wire.items([argument] * 3 + [wire.lambda_("x", wire.reference("x"))])
    )
    bodies = [
        wire.block([("m", mapped)], wire.upload(member, wire.select(wire.reference("m"), 1))),
        sliced,
    ]
    return [
        wire.one_round(member, ints, bits=7),
        *(wire.computation(clients, server, body) for body in bodies),
    ]


def _tables() -> list[bytes]:
    field, shape = wire.field, wire.field(2, wire.shape_proto([2]))
    entry = field(1, wire.FLOAT32) + shape + field(5, 8) + b"\x35" + wire.masked_crc(bytes(8))
    extent, key = field(1, field(2, 2)), b"\x00s\x00\x01\x01\x01\x80\x82"
    v2 = [(b"", field(1, 1)), (key, entry), (b"s", entry + field(7, extent)), (b"w", entry)]
    meta = field(1, field(1, field(1, "s") + shape + field(3, wire.FLOAT32) + field(4, extent)))
    v1 = [(b"", meta), (key, field(2, field(3, field(5, bytes(8)))))]
    return [b"\x00" + wire.table_block(v2), b"\x01" + wire.table_block(v1)]


def _graphs() -> list[bytes]:
    field, graph = wire.field, wire.constant_graph([2, 3])
    variable = graph + field(1, field(1, "w2") + field(2, "VariableV2"))
    collection = field(
        4, field(1, "trainable_variables") + field(2, field(2, field(1, field(1, "w:0"))))
    )
    children = field(1, field(1, 1) + field(2, "w")) + field(1, field(1, 2) + field(2, "o"))
    slot = field(3, field(1, 1) + field(2, "m") + field(3, 1))
    objects = field(
        7, field(1, children) + field(1, field(7, field(3, 1) + field(6, "w"))) + field(1, slot)
    )
    text_graph = b"""node { name: "w" op: "Const" attr { key: "value" value { tensor {
        dtype: DT_HALF tensor_shape { dim { size: 2 } } half_val: 1 } } } }"""
    metas = [field(2, variable) + collection, field(2, graph) + objects]
    return [graph, text_graph, *metas, *(field(1, 1) + field(2, meta) for meta in metas)]


_DENSE = {"class_name": "Dense", "config": {"name": "d", "trainable": True, "use_bias": False}}
_NESTED = {"class_name": "Sequential", "config": {"name": "n", "layers": [_DENSE]}}
_CONFIG = json.dumps({"class_name": "Functional", "config": {"layers": [_DENSE, _NESTED]}})
_BUDGET = (
    b'[[budget]]\nsource = "a"\nmax_up = "2 MB"\ninclude = ["*"]\nbaseline = "b"\nmax_growth = "5%"'
)
_REPORTS = [transfers.payload_of(_rounds()[0]), fedcount.describe("<a=int8[2,?]>")]

TARGETS = {
    "type_text": Target(
        _type_text,
        [b"(<a=float32[2,?],'str'(shape=None),T>@SERVER -> {<int8*,placement>}@CLIENTS)"],
    ),
    "sizes": Target(_sizes, [b"1.5 MiB", b"2,000,000", b"10Mbit/s", b"5%", b"1e3 kbps"]),
    "budgets": Target(_budgets, [_BUDGET]),
    "scores": Target(
        _scores,
        [
            b"key,eval/accuracy,round_number\n0,0.1,\n1,,1\n2,9e-1,2\n",
            b'A title\r\n\r\nRound;"Accuracy"\r\n1;0,5\r\n1.000;91,5 %\r\n',
            b"epoch,step,loss,val_accuracy\n0,49,nan,\n0,99,,0.5\n1,199,,0.6\n",
            b'"Step","ours - accuracy","ours - accuracy__MIN"\n"0","0.5","0.5"\n',
            b"Wall time,Step,Value\n1.7e9,1,0.5\n",
        ],
    ),
    "reports": Target(_file, [json.dumps(report.to_dict()).encode() for report in _REPORTS]),
    "computation": Target(_computation, _rounds()),
    "table": Target(_table, _tables()),
    "graph": Target(_graph, _graphs()),
    "safetensors": Target(
        _safetensors, [b'{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},"__metadata__":{}}']
    ),
    "keras": Target(
        _keras,
        [
            f"{_CONFIG}\nlayers/dense/vars/0\nlayers/sequential/layers/dense/vars/0\nd/vars/1".encode()
        ],
    ),
    "onnx": Target(_file, on_device.onnx_seeds()),
    "tflite": Target(_file, on_device.tflite_seeds()),
    "pytorch": Target(lambda data, folder: _file(pytorch.file_of(data), folder), pytorch.SEEDS),
    "flax": Target(_file, flax_files.SEEDS),
    "files": Target(
        _file,
        [
            _npy(),
            _zip({"w.npy": _npy()}),
            _zip({"w.npy": _npy()}, zipfile.ZIP_DEFLATED),
            wire.table(_tables()[1][1:]),
            b'{"weight_map": {"w": "input"}}',
            wire.safetensors({"w": ("F4", [2], b"!")}),
            wire.safetensors(
                {
                    "a.weight": ("U8", [2, 1], b"ab"),
                    "a.weight.quant_state.bitsandbytes__nf4": ("U8", [15], b'{"shape":[2,2]}'),
                    "b.weight_packed": ("I32", [1, 1], b"abcd"),
                    "b.weight_shape": ("U8", [2], b"\1\x08"),
                }
            ),
        ],
    ),
}
