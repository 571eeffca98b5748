"""`describe`."""

import os

from fedcount._core.errors import FedcountError, WrongKindError
from fedcount._core.inventory import Inventory
from fedcount._signatures import graphs, libraries, models, nests, type_text


def describe(source: object) -> Inventory:
    """Lists the tensors that something holds.

        >>> describe("<kernel=float32[784,10],bias=float32[10]>").parameters
        7850

    Args:
      source: A type of TFF or federated-language; type text as they print it; a
        computation or a process (its signature: for what it sends, see `payload`); a
        model, as `parameter_count_from_model` takes it; a `tf.Graph`; or a nest (dict,
        list, tuple, named tuple, attrs, dataclass) of things with a shape and a dtype.

    Raises:
      FedcountError: If type text is bad, or a model isn't built.
    """
    if isinstance(source, Inventory):
        return source
    if isinstance(source, str):
        return _text(source)
    if isinstance(source, os.PathLike):
        raise WrongKindError("describe takes no path; for a file, use `fedcount.read`")
    if libraries.is_factory(source):
        raise WrongKindError(
            "an aggregator factory holds no tensors; for what it sends, use `payload`"
            " with a value type"
        )
    if (computation := libraries.computation_of(source)) is not None:
        return nests.inventory(computation.type_signature)
    if is_graph(source):
        return graphs.inventory(source)
    if holds_weights(source):
        return models.inventory(source)
    return nests.inventory(source)


def is_graph(source: object) -> bool:
    return libraries.is_a(source, "tensorflow", "Graph")


def holds_weights(source: object) -> bool:
    """Says whether `source` is a model, or may be a function that returns one."""
    return models.is_model(source) or (
        models.is_function(source) and not nests.is_container(source)
    )


def _text(text: str) -> Inventory:
    try:
        return type_text.parse(text)
    except FedcountError as error:
        if os.path.exists(text):
            raise FedcountError(f"{error}; to count the file {text}, use `fedcount.read`") from None
        raise
