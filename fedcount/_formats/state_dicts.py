"""What PyTorch's names say of a flat file of arrays, such as safetensors or npz."""

from fedcount._formats.stored import Contents


def with_buffers(contents: Contents) -> Contents:
    return contents


def with_roles(contents: Contents) -> Contents:
    return contents
