"""The libraries that fetch data or only log. The program gets an unknown from each."""

import functools
from collections.abc import Iterator
from typing import Any, NoReturn

from fedcount._no_data import absent_files, control
from fedcount._no_data.library_call import Call, call_as_program
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.unknown import NeedsDataError, Unknown, data, named, unknown

_DATA = """datasets tensorflow_datasets medmnist albumentations torchvision.datasets
    torchvision.transforms torchaudio.datasets torchtext.datasets torch_geometric.datasets
    keras.datasets tf_keras.datasets tensorflow.keras.datasets""".split()
_TRACKERS = """wandb mlflow tensorboard tensorboardX torch.utils.tensorboard comet_ml neptune
    clearml matplotlib seaborn""".split()
# These only describe the model that they are given. They run where they can.
_PROFILERS = "thop ptflops torchinfo torchsummary torchstat fvcore".split()
_IDLE = frozenset(name for name in (*_TRACKERS, *_PROFILERS) if "." not in name)
_DOWNLOADS = frozenset(
    """urllib.urlopen urllib.urlretrieve keras.get_file tf_keras.get_file gdown.download
    gdown.download_folder wget.download requests.get requests.post requests.request
    huggingface_hub.snapshot_download huggingface_hub.hf_hub_download torch.download_url_to_file
    kagglehub.dataset_download""".split()
)
_FOLDER_KEYWORDS = ("root", "data_dir", "cache_dir", "local_dir", "download_root", "extract_root")


def rule(call: Call) -> Action | None:
    return functools.partial(_download, call) if call.origin in _DOWNLOADS else None


def _download(call: Call) -> Unknown:
    for keyword in _FOLDER_KEYWORDS:
        absent_files.leave_folder(call.kwargs.get(keyword))
    return data()


def refuse(what: str) -> NoReturn:
    raise NeedsDataError(f"{what} would download")


class _ProgressBar:
    """Gives the items that an absent tqdm was handed, and does nothing else."""

    def __init__(self, items: Any) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        yield from control.iterable(self._items)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(named(unknown("result"), "tqdm.tqdm()"), name)


def _skipped(call: Call) -> Any:
    if call.origin in ("tqdm.tqdm", "tqdm.trange") and call.args and not call.library:
        is_range = call.origin == "tqdm.trange"
        return _ProgressBar(call_as_program(range, *call.args) if is_range else call.args[0])
    is_data = isinstance(call.function, Unknown) and call.function._kind == "data"
    if is_data and call.origin:
        _download(call)
        # The datasets of PyTorch's libraries take their folder first.
        if call.function._origin.startswith(tuple(f"{one}." for one in _DATA if ".data" in one)):
            is_dataset = "(" not in call.origin and call.package.startswith("torch")
            absent_files.leave_folder(call.argument(0, "root") if is_dataset else None)
    return None


def _is_idle(call: Call) -> bool:
    is_board = isinstance(call.function, Unknown) and ".tensorboard" in call.function._origin
    return call.package in _IDLE or is_board


LIBRARY = Library(
    rule,
    keeps_models=_is_idle,
    only_logs=_is_idle,
    skipped=_skipped,
    data_modules=tuple(_DATA),
    idle_modules=tuple(_TRACKERS),
    read_only=(*_IDLE, "loader", *(name.partition(".")[0] for name in _DATA)),
)
