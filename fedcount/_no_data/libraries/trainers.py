"""The trainers of transformers, TRL, Lightning and fastai, which are skipped as a whole.

A trainer keeps a model's shapes, unless it has a callback that isn't known to.
"""

import functools
import sys
from typing import Any

from fedcount._no_data import callbacks, marks, program, skipping
from fedcount._no_data.libraries.torch_functions import is_model
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.names import full_names
from fedcount._no_data.unknown import Unknown, is_unknown, make_unknown, meet_data

_OF_TRANSFORMERS = [
    *full_names("transformers", "Trainer Seq2SeqTrainer"),
    *full_names("trl", "SFTTrainer DPOTrainer GRPOTrainer KTOTrainer RewardTrainer"),
]
_OF_LIGHTNING = ["lightning.Trainer", "pytorch_lightning.Trainer"]
_TRAINERS = frozenset([*_OF_TRANSFORMERS, *_OF_LIGHTNING, "fastai.Learner"])
# Making these may ask for a GPU.
_SETTINGS = frozenset(full_names("transformers", "TrainingArguments Seq2SeqTrainingArguments"))
_LIGHTNING_METHODS = frozenset(
    full_names(" ".join(f"{one}()" for one in _OF_LIGHTNING), "fit validate test predict")
)
_SAFE_CALLBACKS = frozenset(
    [
        *full_names("transformers", "EarlyStoppingCallback ProgressCallback PrinterCallback"),
        *full_names("lightning pytorch_lightning", "EarlyStopping ModelCheckpoint ModelSummary"),
        *full_names("lightning pytorch_lightning", "LearningRateMonitor TQDMProgressBar"),
        *full_names("fastai", "EarlyStoppingCallback SaveModelCallback ProgressCallback"),
    ]
)
# What a LightningModule may define without a say in its own shapes. Its other hooks are run.
_LIGHTNING_STEPS = frozenset(
    """__init__ forward training_step validation_step test_step predict_step configure_optimizers
    train_dataloader val_dataloader test_dataloader predict_dataloader""".split()
)
_NUMBERS = (
    *(f"{one}().train().training_loss" for one in _OF_TRANSFORMERS),
    *(f"{one}().train().global_step" for one in _OF_TRANSFORMERS),
    *(f"{one}().train().metrics[]" for one in _OF_TRANSFORMERS),
    *(f"{one}().evaluate()[]" for one in _OF_TRANSFORMERS),
    *(f"{one}().{name}()[][]" for one in _OF_LIGHTNING for name in ("test", "validate")),
    *(
        f"{one}().{name}[]"
        for one in _OF_LIGHTNING
        for name in ("callback_metrics", "logged_metrics")
    ),
    "fastai.Learner().validate()[]",
    "evaluate.load().compute()[]",
)


def rule(call: Call) -> Action | None:
    is_listed = call.origin in _TRAINERS or call.origin in _SETTINGS
    if not is_listed or call.library == "fastai":  # A Learner is handed its data.
        return None
    meet_data()  # The others may load it themselves.
    return functools.partial(skipping.skip, call)


def _keeps_models(call: Call) -> bool:
    if call.origin in _TRAINERS:
        return not _has_unsafe_callback(call)
    return call.origin in _LIGHTNING_METHODS


def _has_unsafe_callback(call: Call) -> bool:
    given = [call.kwargs.get("callbacks"), call.kwargs.get("cbs")]
    given += call.arguments if call.name in ("add_callback", "add_cb", "add_cbs") else []
    return any(
        _name_of(one) not in _SAFE_CALLBACKS for one in marks.leaves(given) if one is not None
    )


def _name_of(callback: Any) -> str:
    kind = callback if isinstance(callback, type) else type(callback)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def _after_skip(call: Call, trainer: Unknown) -> None:
    """Does to a skipped trainer's models what the trainer would have done.

    A trainer that is given a `peft_config` adds the adapters itself.
    """
    if call.origin.partition("(")[0] not in _TRAINERS:
        return
    models, config = list(filter(is_model, call.arguments)), call.kwargs.get("peft_config")
    if models and config is not None and not is_unknown(models[0]):
        vars(trainer)["model"] = marks.mark(sys.modules["peft"].get_peft_model(models[0], config))
    for model in models if call.origin in _LIGHTNING_METHODS else ():
        _run_lightning_hooks(model)
    if _has_unsafe_callback(call):
        for holder in filter(lambda one: isinstance(one, Unknown), (trainer, call.owner)):
            holder._origin = ""  # So that no model which it gets later keeps its shapes.
            if "model" in vars(holder):
                make_unknown(holder.model)


def _run_lightning_hooks(model: Any) -> None:
    bases = [base for base in type(model).__mro__ if not program.is_own(base)]
    for name in dir(bases[0]):
        if name not in _LIGHTNING_STEPS and program.is_own(getattr(type(model), name, None)):
            if name.startswith("on_") or name in ("setup", "configure_model"):
                callbacks.run(getattr(model, name))
            elif name == "configure_callbacks":
                make_unknown(model)


LIBRARY = Library(
    rule,
    keeps_models=_keeps_models,
    after_skip=_after_skip,
    idle_modules=("evaluate", "trl", "bitsandbytes.optim"),
    read_only=("evaluate",),
    numbers=_NUMBERS,
)
