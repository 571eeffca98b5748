"""What PyTorch's names say of a flat file of arrays, such as safetensors or npz."""

from fedcount._formats.stored import Contents
from fedcount._roles import pytorch


def with_roles(contents: Contents) -> Contents:
    tensors = contents.tensors
    return contents.with_tensors(pytorch.with_buffers(tensors), pytorch.packing_warnings(tensors))
