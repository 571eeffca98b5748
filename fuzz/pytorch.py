"""PyTorch's files. The bytes are a pickle, and get a sound archive or header around them."""

from tests.support import torch_files as files

_SCRIPT = b'class Net(Module):\n  __parameters__ = ["w", ]\n  __buffers__ = ["b", ]\n'
_SCRIPTED = files.name("__torch__", "Net") + b")\x81"
_SCRIPTED += files.mapping({"w": files.MATRIX, "b": files.tensor((), ())}) + b"b"
_WRAPPED = files.call(
    "torch._tensor",
    "_rebuild_from_type_v2",
    files.name("torch._utils", "_rebuild_meta_tensor_no_storage"),
    files.name("torch", "Tensor"),
    b"(" + files.name("torch", "int8") + files.plain((2,)) + files.plain((1,)) + b"\x88t",
    files.plain({"_is_param": True}),
)
_SPARSE = files.call(
    "torch._utils", "_rebuild_sparse_tensor", b"N", b"(" + files.MATRIX * 2 + b")t"
)
_ARRAY = files.call(
    "numpy._core.multiarray", "scalar", files.call("numpy", "dtype", b"U\x02f4"), b"N"
)

SEEDS = [
    *(b"\x00" + body for body in (files.CHECKPOINT, files.MODULE, _WRAPPED, _SPARSE, _ARRAY)),
    b"\x01" + files.CHECKPOINT,
    b"\x02" + _SCRIPTED,
    b"\x03" + files.zipped(files.STATE_DICT),
    b"\x03" + files.legacy(files.STATE_DICT),
]


def file_of(data: bytes) -> bytes:
    """The first byte picks the zip format, the one before it, TorchScript, or the bytes alone."""
    choice, body = data[0] % 4 if data else 0, data[1:]
    if choice == 0:
        return files.zipped(body)
    if choice == 1:
        return files.legacy(body)
    if choice == 2:
        return files.zipped(body, **{"constants.pkl": b").", "code/__torch__.py": _SCRIPT})
    return body
