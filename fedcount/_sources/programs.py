"""A program as a source: rehearses it, and labels its arrays with a model's names."""

import os
from pathlib import Path
from typing import Any

from fedcount._core.run import Run
from fedcount._rehearsal import rehearsing


def rehearse(app: str | os.PathLike[str], *, model: object = None, **options: Any) -> Run:
    """Takes the options of `rehearsing.rehearse`. A `model` that is text is read as a SOURCE."""
    if model is None:
        return rehearsing.rehearse(app, **options)
    from fedcount._labels import run_labels
    from fedcount._sources import models, resolve

    # A model that can't be read is an error before the program has run.
    if isinstance(model, str | os.PathLike):
        model = resolve.command_line(os.fspath(model), Path(options.get("folder", ".")))
    weights = models.weights_of(model)
    return run_labels.labelled(rehearsing.rehearse(app, **options), weights)
