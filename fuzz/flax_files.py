"""Inputs from which to fuzz the reader of Flax's msgpack files."""

import msgpack


def array(shape: list[object], dtype: str, data: bytes, code: int = 1) -> msgpack.ExtType:
    return msgpack.ExtType(code, msgpack.packb((shape, dtype, data)))


def chunked(shape: list[object], *chunks: object) -> dict[str, object]:
    return {
        "__msgpack_chunked_array__": True,
        "shape": {str(at): size for at, size in enumerate(shape)},
        "chunks": {str(at): chunk for at, chunk in enumerate(chunks)},
    }


_PAIR = array([2], "float32", bytes(8))
_STATE = {
    "step": array([], "int32", bytes(4), code=3),
    "params": {"a": _PAIR, "b": chunked([2, 2], _PAIR, _PAIR), "c": array([1], "bfloat16", b"ab")},
    "opt_state": [{"count": 3, "mu": _PAIR, "nu": None}, "text", b"bytes", 0.5],
}
SEEDS: list[bytes] = [msgpack.packb(_STATE), msgpack.packb(_PAIR)]
