"""Tensors' paths: matching them by glob, and keeping them unique."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence

from fedcount._core import dtypes
from fedcount._core.tensor import Tensor, renamed

# Stands for what a file lacks, such as its other shards. Any glob may match something in that.
UNREAD = "(the rest of the model)"


def unread_beside(tensors: Sequence[Tensor]) -> Tensor:
    """Returns a weight of unknown size, which stands for the rest of their model."""
    # Where they have flags, one without would make all of them unknown.
    trainable = any(tensor.trainable is not None for tensor in tensors) or None
    floats = (tensor.dtype for tensor in tensors if dtypes.kind(tensor.dtype) == "float")
    return Tensor(UNREAD, None, next(floats, "float32"), trainable=trainable)


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Matches any of `globs`, in which only `*`, which crosses "/", and `?` are wild."""
    patterns = [fnmatch.translate(glob.replace("[", "[[]")) for glob in globs]
    compiled = [re.compile(pattern) for pattern in patterns]
    return lambda path: any(pattern.match(path) for pattern in compiled)


def selector(include: Sequence[str], exclude: Sequence[str]) -> Callable[[Tensor], bool]:
    included, excluded = matcher(include or ["*"]), matcher(exclude)
    return lambda t: t.path == UNREAD or (included(t.path) and not excluded(t.path))


def is_unnamed(tensor: Tensor) -> bool:
    """Whether it is `PREFIX*`, which stands for tensors of which not even the names are known."""
    return tensor.bytes is None and tensor.path.endswith("*")


def unmatched(globs: Iterable[str], tensors: Sequence[Tensor]) -> list[str]:
    """Returns a message for each glob that matches nothing."""
    paths = [tensor.path for tensor in tensors]
    example = f" (a glob matches a whole path, such as {paths[0]})" if paths else ""
    return [
        f"the glob {glob!r} matches no tensor{example}"
        for glob in globs
        if not any(map(matcher([glob]), paths))
    ]


def made_unique(tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Renames the second `x` to `x#2`, the third to `x#3`, and so on."""
    result = list(tensors)
    taken = {tensor.path for tensor in result}
    if len(taken) < len(result):
        numbers: dict[str, int] = {}
        for index, tensor in enumerate(result):
            number = numbers.get(tensor.path, 0) + 1
            if number > 1:
                while (path := f"{tensor.path}#{number}") in taken:
                    number += 1
                taken.add(path)
                result[index] = renamed(tensor, path)
            numbers[tensor.path] = number
    return tuple(result)
