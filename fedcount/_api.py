"""The entry points. Each resolves its source, and then makes one call."""

import os
import sys
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from fedcount._comparing.comparison import Comparison, check_names
from fedcount._comparing.scores import scoring
from fedcount._core import adjusting, disk
from fedcount._core.adjustments import Adjustments
from fedcount._core.errors import FedcountError, WrongKindError, naming, type_name
from fedcount._core.inventory import Inventory, origin_of, part_of
from fedcount._core.payload import Payload
from fedcount._core.run import Run
from fedcount._core.sources import Holder, Listed, Reported, Round, Source
from fedcount._core.traffic import Scale, scaled
from fedcount._core.user_values import Assume, Bits, Globs
from fedcount._sources import resolve, value_types

_Path = str | os.PathLike[str]
_NO_MODEL = (
    "expected a VariableModel, a FunctionalModel, a ReconstructionModel, a model of Keras,"
    " PyTorch or Flax, or a function of no arguments that returns one, not {}"
)
_STATE_TWICE = (
    "a round's state is in both its parameter and its result, so these totals count it twice;"
    " `fedcount.payload(source).held` has the server's state and a client's arguments once each"
)


def describe(source: object, *, python: _Path | None = None) -> Inventory:
    """Lists the tensors that something holds.

        >>> fedcount.describe("<kernel=float32[784,10],bias=float32[10]>").parameters
        7850

    Args:
      source: A model, as `parameter_count_from_model` takes it; an optimizer or checkpoint
        of PyTorch; the state of Flax or Optax; Flower's arrays, records or messages; a
        type of TFF or federated-language, or type text as they print it; a computation or
        a process (its signature, which has the state twice: `payload(source).held` has it
        once); a `tf.Graph`; a nest (dict, list, tuple, named tuple, attrs, dataclass) of things
        with a shape and a dtype; or a function of no arguments that returns one of these.
      python: The interpreter or environment that builds `source`, which is then text such as
        "train.py:model".

    Raises:
      FedcountError: If type text is bad, or a model isn't built.
    """
    if isinstance(source, os.PathLike):
        raise WrongKindError("describe takes no path; for a file, use `fedcount.read`")
    found = resolve.holding(resolve.source_in(resolve.interpreter(python), source))
    return _inventory_of(found)


def _inventory_of(source: Source) -> Inventory:
    """Returns what `source` holds, with a warning if that has the server's state twice."""
    tensors = source.inventory()
    if not isinstance(source, Round):
        return tensors
    halves = {t.path.partition("/")[0] for t in tensors if t.placement == "server"}
    return part_of(tensors, tensors, _STATE_TWICE) if len(halves) > 1 else tensors


def parameter_count_from_model(model: Any) -> OrderedDict[str, int]:
    """Counts a model's trainable weights. A tied weight counts once.

        >>> model = keras.Sequential([keras.Input([784]), keras.layers.Dense(10)])
        >>> dict(fedcount.parameter_count_from_model(model))
        {'num_tensors': 2, 'parameters': 7850, 'num_unspecified_tensors': 0}

    Args:
      model: A `VariableModel`, a `FunctionalModel`, a `ReconstructionModel` (its
        global weights), a model of Keras, PyTorch or Flax or its weights, or a function
        of no arguments that returns one. The function leaves no variables behind.

    Returns:
      The same keys as `count_tensors_in_type`.

    Raises:
      FedcountError: If the model isn't built yet.
    """
    from fedcount._signatures.counting import counts

    is_live = not isinstance(model, str | os.PathLike | Inventory)
    source = resolve.holding(model, _NO_MODEL) if is_live else None
    if not isinstance(source, Holder) or origin_of(source.inventory()) != "model":
        raise WrongKindError(_NO_MODEL.format(getattr(source, "kind", type_name(model))))
    weights = source.inventory().where(role="model")
    if weights.where(trainable=None):
        warn(["the model doesn't say which weights are trainable, so all that may be count"])
    trainable = weights.where(lambda tensor: tensor.trainable is not False)
    return counts(len(trainable), trainable.elements, trainable.unspecified_tensors)


def read(path: _Path) -> Inventory:
    """Lists the tensors in a model file, with no framework and without reading values.

        >>> np.savez("model.npz", kernel=np.ones([784, 10]), bias=np.ones(10))
        >>> fedcount.read("model.npz").parameters
        7850

    Args:
      path: A checkpoint (its prefix, any of its files, or its folder), a SavedModel, a
        GraphDef, a `.meta`, a file of Keras, PyTorch or Flax, safetensors, npz, ONNX or
        TFLite, or a Hugging Face folder. Or a saved computation,
        which gives its signature; or type text; or a report of `fedcount count --json`.

    Raises:
      FedcountError: If the file is missing, damaged, or of a format that isn't read.
    """
    with naming(resolve.as_path(path)):
        return _inventory_of(resolve.file(path))


def load(path: _Path) -> Inventory | Payload | Run:
    """Returns the `Inventory`, `Payload` or `Run` in a stored report.

        >>> import json, pathlib
        >>> report = json.dumps(fedcount.describe("float32[10]").to_dict())
        >>> _ = pathlib.Path("report.json").write_text(report)
        >>> fedcount.load("report.json").bytes
        40

    Args:
      path: What `count`, `payload` or `rehearse` wrote with `--json`, or a `to_dict()` as JSON.

    Raises:
      FedcountError: If the file is missing, damaged, or no such report.
    """
    with naming(resolve.as_path(path)):
        found = resolve.file(path)
        if not isinstance(found, Listed | Reported):
            raise FedcountError(
                "this is no report of `--json`; use `fedcount.read` for a model's file, and"
                " `fedcount.payload` for a saved computation"
            )
        return found.value()


def payload(
    source: Any,
    value_type: Any = None,
    *,
    args: Any = None,
    model: Any = None,
    assume: Assume | None = None,
    bits: Bits | None = None,
    include: Globs = (),
    exclude: Globs = (),
    clients: int | None = None,
    rounds: int | None = None,
    uplink: str | None = None,
    downlink: str | None = None,
    packed: bool = False,
    python: _Path | None = None,
) -> Payload:
    """Says what one client receives and sends in one round, without running it.

        >>> sent = fedcount.payload(tff.learning.compression_aggregator(), "float32[200,300]")
        >>> sent.up.elements
        17152

    Args:
      source: A learning, iterative or aggregation process; a computation of TFF or
        federated-language; the path of a saved computation, or of a report of
        `fedcount payload --json`; an aggregator factory; or a function of no arguments
        that builds one of these.
      value_type: What a factory aggregates: anything that `describe` takes, an
        `Inventory`, or the `os.PathLike` of a model file. Of a model, it means the
        floating-point trainable weights.
      args: The arguments of a DrJAX program, as arrays or `ShapeDtypeStruct`s.
      model: The round's model, a function that builds it, or the path of its file. Each
        weight, and each update of one, gets that weight's name as its `label`.
      assume: An unknown dimension, a string's bytes or an unknown dtype, by a glob of the
        path: `{"update/*": 100}`. A tensor with several unknowns takes a tuple.
      bits: The width at which tensors are really sent, by a glob: `{"update/*": 1.58}`.
      include: Globs of the only paths that count.
      exclude: Globs of paths that don't count.
      clients: How many take part in a round. It adds the server's traffic to the tables, and to
        `to_dict()["traffic"]`, as the next three add theirs.
      rounds: The length of the run.
      uplink: A client's uplink, such as "10Mbit/s".
      downlink: A client's downlink.
      packed: Bases the traffic and the times on packed bytes.
      python: The interpreter or environment that builds `source`, which is then text such as
        "train.py:process". `value_type` and `model` may be such text too.

    Raises:
      FedcountError: If the computation is damaged, or uses an unknown intrinsic; if
        `model` doesn't fit the round; or if a glob of `assume` or `bits` fits nothing.
    """
    adjustments = Adjustments.of(include=include, exclude=exclude, assume=assume, bits=bits)
    scale = Scale.of(
        clients=clients, rounds=rounds, uplink=uplink, downlink=downlink, packed=packed
    )
    there = resolve.interpreter(python)
    found, aggregated = resolve.source_in(there, source), resolve.option_in(there, value_type)
    sent = value_types.round_of(found, aggregated, args).sent()
    if model is not None:
        from fedcount._sources import models

        sent = models.labelled(sent, resolve.option_in(there, model))
    return scaled(adjustments.apply_to_round(sent), scale)


def compare(
    entries: Mapping[str, Any],
    *,
    clients: int | None = None,
    rounds: int | None = None,
    uplink: str | None = None,
    downlink: str | None = None,
    packed: bool = False,
    scores: Mapping[str, scoring.GivenScores] | None = None,
    score: scoring.ColumnNames | None = None,
    round_column: scoring.ColumnNames | None = None,
    target: float | str | None = None,
    include: Globs = (),
    exclude: Globs = (),
    assume: Assume | None = None,
    bits: Bits | None = None,
    model: Any = None,
    python: _Path | None = None,
) -> Comparison:
    """Sets rounds and runs, or models, side by side. The first is the baseline.

        >>> compared = fedcount.compare({"full": "float32[1000]", "half": "float16[1000]"})
        >>> compared.changes[0].after.bytes
        2000

    Args:
      entries: A dict from names to an `Inventory`, a `Payload` or a `Run`; to a process, a
        computation, a model or a type, or a function of no arguments that builds one; or to
        a path or type text. An aggregator factory goes through `payload` first.
      clients: How many take part in a round. A `Run` has its own.
      rounds: The length of the run. A `Run` has its own.
      uplink: A client's uplink, such as "10Mbit/s".
      downlink: A client's downlink.
      packed: Whether to use packed bytes, even if no width was declared.
      scores: By an entry's name, the path of a CSV log or a dict such as `{1: 0.4, 2: 0.7}`.
        A run that has none here uses its own.
      score: Which score, such as "accuracy"; or a dict of those, by an entry's name.
      round_column: A log's column of rounds, as "step+1" if its first round is 0; or a dict.
      target: The score to reach, such as 0.9, or "<=0.3" for a loss.
      include, exclude, assume, bits, model: As for `payload`, and for every entry. A glob
        needs to match in only one.
      python: The interpreter that builds each entry that is a "file.py:name".

    Raises:
      FedcountError: If there are fewer than two entries, if rounds are mixed with models, or
        if a score is missing, in doubt, or past the end of its run.
    """
    from fedcount._sources import models

    # Building an entry may take a minute, so what can be refused at once is.
    check_names(entries)
    Scale.of(clients=clients, rounds=rounds, uplink=uplink, downlink=downlink, packed=packed)
    adjustments = Adjustments.of(include=include, exclude=exclude, assume=assume, bits=bits)
    request = scoring.request(list(entries), scores, score, target, round_column)
    interpreter = resolve.interpreter(python)
    values = {}
    for name, entry in entries.items():
        try:
            with naming(name):
                values[name] = resolve.compared(resolve.option_in(interpreter, entry)).value()
        except WrongKindError as error:
            raise WrongKindError(f"{name}: {error}") from None
    values = models.labelled_each(values, resolve.option_in(interpreter, model))
    values = adjusting.applied_to_each(values, adjustments)
    return Comparison(
        values,
        clients=clients,
        rounds=rounds,
        uplink=uplink,
        downlink=downlink,
        packed=packed,
        _scoring=request.scoring(values, rounds),
    )


def save_computation(source: Any, path: _Path, value_type: Any = None) -> None:
    """Writes a round in TFF's own format, for `payload` to read with no TensorFlow.

        >>> fedcount.save_computation(tff.aggregators.SumFactory(), "sum.pb", "float32[10]")
        >>> fedcount.payload("sum.pb").up.bytes
        40

    An existing file is replaced, whole or not at all, only if it is empty or a saved
    computation. `source` and `value_type` are as for `payload`.
    """
    from fedcount._formats import computation

    target = resolve.as_path(path)
    disk.check_can_write(target, computation.KIND)
    one_round = value_types.round_of(source, value_type)
    data = one_round.serialized()
    warn(one_round.warnings)
    disk.write_file(target, data, computation.KIND)


def map_reduce_form(source: Any, value_type: Any = None) -> Any:
    """Compiles a round to TFF's `MapReduceForm`, which takes TFF some seconds.

        >>> form = fedcount.map_reduce_form(tff.aggregators.SumFactory(), "float32[10]")
        >>> fedcount.describe(form.work.type_signature.result).elements
        10

    The form doubles an unweighted `federated_mean`: it sends a weight for each element.
    `payload` says what the computation itself sends.

    Args:
      source: An aggregation process, a learning process, or an aggregator factory.
      value_type: What a factory aggregates, as for `payload`.

    Raises:
      FedcountError: If TFF can't compile it, as with a round of several phases.
    """
    one_round = value_types.round_of(source, value_type)
    warn(one_round.warnings)
    return one_round.map_reduce_form()


def aggregated_scalar_count(source: Any, value_type: Any = None) -> int:
    """Counts the scalars that one client contributes in TFF's `MapReduceForm`.

        >>> fedcount.aggregated_scalar_count(tff.learning.robust_aggregator(), "float32[200,300]")
        60007

    That form doubles an unweighted `federated_mean`. `payload(source).up.elements`
    doesn't, and is far quicker. The arguments are those of `map_reduce_form`.

    Raises:
      FedcountError: If an unknown shape or a sequence is aggregated.
    """
    from fedcount._frameworks.tff import map_reduce

    return map_reduce.scalars_in(map_reduce_form(source, value_type))


def rehearse(
    app: _Path,
    *,
    nodes: int | None = None,
    rounds: int | None = None,
    stop_after: int | None = None,
    run_config: Mapping[str, Any] | str | None = None,
    node_config: Mapping[str, Any] | str | None = None,
    data: bool = True,
    loaders: Iterable[str] = (),
    args: Iterable[str] | str = (),
    client: Iterable[str] | str = (),
    run: int = 1,
    python: _Path | None = None,
    stubs: Iterable[str] = (),
    model: Any = None,
    timeout: float | None = None,
    in_place: bool = False,
    include: Globs = (),
    exclude: Globs = (),
    assume: Assume | None = None,
    bits: Bits | None = None,
) -> Run:
    """Runs a program in a child process, with no server, and says what it sends.

        >>> run = fedcount.rehearse("examples/flower_pytorch", nodes=4, stop_after=1)
        >>> run.heaviest.up.parameters
        74650

    Args:
      app: A Flower app's folder, or a script, a module or a notebook that starts Flower or has
        a `Meter`. A script runs in the current folder.
      nodes: How many clients. The default is the app's `num-supernodes`, or else 2. A
        simulation's script sets its own.
      rounds: The length of the run. Rounds that weren't rehearsed are taken to be like the
        last one that was.
      stop_after: How many rounds to rehearse. The default is all of the app's.
      run_config: What to override in the app's config: a mapping, or text as for `flwr run`.
      node_config: What to add to the config of every node, likewise.
      data: With False, no dataset and no weights are loaded, and nothing is trained.
      loaders: Without data, the app's own functions that load it, each as "module:function".
      args: A script's own arguments.
      client: For a server's script, the client's script or module with its arguments, in which
        `{i}` counts from 0. Give one with `nodes`, or one for each client.
      run: Which of a script's runs or Meters to count, from 1.
      python: The interpreter or environment to run in. It needn't have fedcount.
      stubs: Without data, the modules to stand in for, such as one that the machine lacks.
      model: A model or its file, whose names label the arrays that have only numbers.
      timeout: The seconds after which the program is ended, with an error.
      in_place: Whether the program may change its real files and report to its trackers. It
        needs data.
      include, exclude, assume, bits: As for `payload`, and for every message. A glob that starts
        with "up:" or "down:" is for that direction only.

    Raises:
      FedcountError: If Flower isn't installed, the target is no program, or the program fails.
    """
    from fedcount._sources import programs

    return programs.rehearse(
        app,
        nodes=nodes,
        rounds=rounds,
        stop_after=stop_after,
        run_config=run_config,
        node_config=node_config,
        data=data,
        loaders=loaders,
        args=args,
        client=client,
        run=run,
        python=python,
        stubs=stubs,
        model=model,
        timeout=timeout,
        in_place=in_place,
        include=include,
        exclude=exclude,
        assume=assume,
        bits=bits,
    )


def record(grid: Any) -> Any:
    """Returns a Flower `Grid` that passes everything on. Its `recorded` is the `Run` so far.

    Use it in the `ServerApp` of a real simulation or deployment, in place of `grid`.
    """
    if "flwr" not in sys.modules or not hasattr(grid, "send_and_receive"):
        raise WrongKindError(
            f"expected the Grid that Flower gives a ServerApp, not {type_name(grid)}"
        )
    from fedcount._rehearsal.flower import recording_grid

    return recording_grid.RecordingGrid(grid)


def warn(notes: Iterable[str]) -> None:
    """Passes `notes` to Python's `warnings`, for a result that has no place for them."""
    for note in notes:
        warnings.warn(note, stacklevel=3)
