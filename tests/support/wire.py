"""Writes computations and checkpoints byte by byte, where no library can or is there.

That is, ones that are huge, damaged or absurd, and small ones for the suite that has no
TensorFlow. Other tests check that the real libraries read what this writes.
"""

import json
import struct

import google_crc32c

FLOAT32, INT32, STRING, INT64 = 1, 3, 7, 9


def varint(number):
    number %= 1 << 64
    output = bytearray()
    while number > 0x7F:
        output.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*output, number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def _named(items):
    pairs = items.items() if isinstance(items, dict) else (("", item) for item in items)
    return b"".join(field(1, field(1, name) + field(2, item)) for name, item in pairs)


def tensor(*shape, dtype=FLOAT32):
    return field(4, field(1, dtype) + b"".join(field(2, size) for size in shape))


def struct_type(items):
    return field(2, _named(items))


def at(placement, member, all_equal=None):
    all_equal = placement == "server" if all_equal is None else all_equal
    where = field(1, field(2, field(1, placement)))
    return field(7, where + field(2, int(all_equal)) + field(3, member))


def function_type(parameter, result):
    return field(1, field(1, parameter) + field(2, result))


def reference(name):
    return field(6, field(1, name))


def select(source, index):
    return field(9, field(1, source) + field(3, index))


def call(function, argument):
    return field(7, field(1, function) + field(2, argument))


def items(values):
    return field(8, _named(values))


def block(locals_, result):
    return field(5, b"".join(_named({name: value}) for name, value in locals_) + field(2, result))


def lambda_(name, body):
    return field(4, field(1, name) + field(2, body))


def integer(number):
    return field(14, field(1, field(1, INT32) + field(6, field(1, number))))


def intrinsic(uri, parameter, result):
    return field(1, function_type(parameter, result)) + field(3, field(1, uri))


def broadcast(member, value):
    types = at("server", member), at("clients", member, all_equal=True)
    return call(intrinsic("federated_broadcast", *types), value)


def upload(member, value, uri="federated_sum"):
    return call(intrinsic(uri, at("clients", member), at("server", member)), value)


def secure_sum(member, value, bits):
    parameter = struct_type([at("clients", member), tensor(dtype=INT32)])
    function = intrinsic("federated_secure_sum_bitwidth", parameter, at("server", member))
    return call(function, items([value, integer(bits)]))


def computation(parameter, result, body):
    """The argument's name is "arg"."""
    return field(1, function_type(parameter, result)) + lambda_("arg", body)


def one_round(down, up, bits=None):
    """Broadcasts `model`, of type `down`, and sums `update`, of type `up`."""
    model, update = select(reference("arg"), 0), select(reference("arg"), 1)
    summed = upload(up, update) if bits is None else secure_sum(up, update, bits)
    return computation(
        struct_type({"model": at("server", down), "update": at("clients", up)}),
        struct_type([at("clients", down, all_equal=True), at("server", up)]),
        items([broadcast(down, model), summed]),
    )


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def table_block(entries):
    body = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in entries)
    return body + struct.pack("<II", 0, 1)


def table(data_block, compression=0):
    """Wraps one block of entries, with the checksums that let a reader get as far as it."""
    output, handles = b"", []
    for kind in ("data", "meta", "index"):
        content = (
            data_block
            if kind == "data"
            else table_block([(b"\xff", handles[0])] if kind == "index" else [])
        )
        handles.append(varint(len(output)) + varint(len(content)))
        content += bytes([compression if kind == "data" else 0])
        output += content + masked_crc(content)
    return (
        output + (handles[1] + handles[2]).ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)
    )


def shape_proto(shape):
    return b"".join(field(2, field(1, size)) for size in shape)


def checkpoint(prefix, arrays):
    """Takes float32 arrays by name."""
    entries, data = [(b"", field(1, 1) + field(3, field(1, 1)))], bytearray()
    for name, array in sorted(arrays.items()):
        values = array.tobytes()
        entry = field(1, FLOAT32) + field(2, shape_proto(array.shape)) + field(4, len(data))
        entries.append(
            (name.encode(), entry + field(5, len(values)) + b"\x35" + masked_crc(values))
        )
        data += values
    prefix.with_name(f"{prefix.name}.index").write_bytes(table(table_block(entries)))
    prefix.with_name(f"{prefix.name}.data-00000-of-00001").write_bytes(data)


def constant_graph(shape, value=1.0, name="w"):
    """A GraphDef of one float32 constant, which stores one value for all its elements."""
    proto = field(1, FLOAT32) + field(2, shape_proto(shape)) + field(5, struct.pack("<f", value))
    attr = field(5, field(1, "value") + field(2, field(8, proto)))
    return field(1, field(1, name) + field(2, "Const") + attr)


def safetensors(tensors):
    """Takes each name's dtype, shape and bytes."""
    header, data = {}, bytearray()
    for name, (dtype, shape, values) in tensors.items():
        header[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [len(data), len(data) + len(values)],
        }
        data += values
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data
