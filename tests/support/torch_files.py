"""Writes what `torch.save` does, opcode by opcode, and what it never would."""

import io
import pickle
import struct
import zipfile

MAGIC = 0x1950A86A20F9469CFC6C


def plain(value):
    return pickle.dumps(value, 2)[2:-1]


def name(module, attribute):
    return f"c{module}\n{attribute}\n".encode()


def call(module, attribute, *arguments):
    return name(module, attribute) + b"(" + b"".join(arguments) + b"tR"


def mapping(items):
    return b"}(" + b"".join(plain(key) + item for key, item in items.items()) + b"u"


def tensor(shape, strides, key="0", length=6, offset=0, kind="FloatStorage"):
    parts = (plain("storage"), name("torch", kind), plain(key), plain("cpu"), plain(length))
    storage = b"(" + b"".join(parts) + b"tQ"
    rest = map(plain, (offset, shape, strides, False, None))
    return call("torch._utils", "_rebuild_tensor_v2", storage, *rest)


def module(parameters, children):
    state = {"_parameters": mapping(parameters), "_modules": mapping(children)}
    return name("models", "Net") + b")\x81" + mapping(state) + b"b"


def zipped(body, compression=zipfile.ZIP_STORED, **members):
    """Storage "0" holds the six float32 from 0 to 5."""
    members = {"data.pkl": b"\x80\x02" + body + b".", "data/0": VALUES} | members
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for member, data in members.items():
            archive.writestr(zipfile.ZipInfo(f"model/{member}"), data, compression)
    return output.getvalue()


def legacy(body):
    before = b"".join(pickle.dumps(value, 2) for value in (MAGIC, 1001, {"little_endian": True}))
    return before + body + b"." + pickle.dumps(["0"], 2) + struct.pack("<q", 6) + VALUES


VALUES = struct.pack("<6f", *range(6))
MATRIX = tensor((2, 3), (3, 1))
STATE_DICT = mapping({"fc.weight": MATRIX, "bn.running_mean": tensor((2,), (3,))})
PARAMETER = call("torch._utils", "_rebuild_parameter", MATRIX, plain(True), plain(None))
MODULE = module({}, {"fc": module({"weight": PARAMETER}, {})})
OPTIMIZER = mapping(
    {
        "state": mapping({0: mapping({"m": tensor((3,), (1,))})}),
        "param_groups": plain([{"lr": 0.1, "params": [0]}]),
    }
)
CHECKPOINT = mapping({"epoch": plain(3), "net": STATE_DICT, "solver": OPTIMIZER})
