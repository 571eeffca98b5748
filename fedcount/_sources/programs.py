"""A program as a source: rehearses it, labels its arrays, and applies the adjustments."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fedcount._core import adjusting
from fedcount._core.adjustments import Adjustments
from fedcount._core.errors import naming
from fedcount._core.run import Run
from fedcount._rehearsal import rehearsing

_ADJUSTMENTS = ("include", "exclude", "assume", "bits")


def rehearse(app: str | os.PathLike[str], *, model: object = None, **options: Any) -> Run:
    """Returns a program's `Run`, for the options of `rehearsing.rehearse` and `Adjustments.of`.

    A `model` that is text is a SOURCE. A bad option, or a model that can't be read, is an error
    before the program has run.
    """
    given = {name: options.pop(name, None) for name in _ADJUSTMENTS}
    adjustments = Adjustments.of(**given, dashes=options.pop("dashes", ""))
    options["other_options"] = list(_as_words(given, model))
    if model is None:
        run = rehearsing.rehearse(app, **options)
    else:
        from fedcount._labels import run_labels
        from fedcount._sources import models, resolve

        if isinstance(model, str | os.PathLike):
            model = resolve.command_line(os.fspath(model), Path(options.get("folder", ".")))
        weights = models.weights_of(model)
        run = run_labels.labelled(rehearsing.rehearse(app, **options), weights)
    with naming(os.fspath(app)):
        return adjusting.applied(run, adjustments)


def _as_words(given: Mapping[str, Any], model: object) -> Iterator[str]:
    """Yields the options as a command line has them."""
    if isinstance(model, str | os.PathLike):
        yield from ("--model", os.fspath(model))
    for name, values in given.items():
        for glob in [values] if isinstance(values, str) else values or ():
            value = values[glob] if isinstance(values, Mapping) else None
            parts = value if isinstance(value, tuple | list) else [value]
            yield f"--{name}"
            yield glob if value is None else f"{glob}={','.join(map(str, parts))}"
