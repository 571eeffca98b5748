"""What to do about the failures that are particular to Flower."""

import re
from pathlib import Path

from fedcount._rehearsal import open_files, sources
from fedcount._rehearsal.commands import as_texts
from fedcount._rehearsal.flower import apps, connections, entry_names, releases, suggestions
from fedcount._rehearsal.hints import packages
from fedcount._rehearsal.interfaces import Advice, Situation

# What an error names where a program was written for flwr 0.x, and what 1.0 has in its place.
_SINCE_1_0 = {
    r"argument 'num_rounds'|'dict' object has no attribute 'num_rounds'": (
        "the rounds are given as config=ServerConfig(num_rounds=N)"
    ),
    r"'force_final_distributed_eval'": "force_final_distributed_eval is gone",
    r"'eval_fn'": "eval_fn is evaluate_fn, and takes the round, the arrays and a config",
    r"'fraction_eval'": "fraction_eval is fraction_evaluate",
    r"'min_eval_clients'": "min_eval_clients is min_evaluate_clients",
    r"'Weights'": "Weights is NDArrays",
    r"'weights_to_parameters'": "weights_to_parameters is ndarrays_to_parameters",
    r"'parameters_to_weights'": "parameters_to_weights is parameters_to_ndarrays",
    r"'(Parameters|Properties)(Ins|Res)'": "the names of those messages start with Get",
    r"'(KerasClient|start_keras_client)'": "a NumPyClient takes the place of a KerasClient",
    r"get_parameters\(\) .*(keyword argument 'config'|takes 1 positional)": (
        "a client's get_parameters takes a config"
    ),
    r"keyword argument 'server_round'": "a strategy's rnd is server_round",
    r"start_(server|client|numpy_client)\(\).* positional": "it takes only keywords",
}
_OF_AN_ENTRY = re.compile(
    rf"TypeError: ({'|'.join(entry_names.ALL)})\(\) (got|takes)|.*'dict' object .* 'num_rounds'"
)


def about(situation: Situation) -> Advice | None:
    failure, request, command = situation.failure, situation.request, situation.command
    if failure.kind == "unstarted" and failure.missing_module:
        return _about_absent_flower(situation)
    if failure.kind == "unstarted" and failure.error.startswith(connections.TOO_FEW_FILES):
        return _about_open_files(situation)
    if failure.kind == "unconnected" and failure.client is None:
        return Advice("if another command starts them, name that with --client")
    if failure.kind == "unconnected":
        return Advice(
            "it connects by calling start_client or start_numpy_client; check its arguments, and"
            " that it waits for no open port"
        )
    if failure.library == "flwr" or _OF_AN_ENTRY.match(failure.error):
        return _about_another_release(situation)
    if situation.kind is not apps.KIND:
        return None
    folder = Path(request.folder)
    if failure.kind == "import" and apps.is_stale(folder):
        files = [one for one in sources.files_below(folder) if one != folder / "pyproject.toml"]
        if commands := suggestions.commands_for(files, command):
            return Advice("its pyproject.toml names code that isn't there", commands)
    key = re.fullmatch(r"KeyError: '([\w.-]+)'", failure.error)
    if key and "node_config" in (failure.code or ""):
        configs = (*as_texts(command.node_config), _setting(key[1], folder))
        return Advice(
            "give the nodes that key with --node-config", [command.but(node_config=configs)]
        )
    return None


def _setting(key: str, app: Path) -> str:
    """Returns the app's README's value for a key of the node config, or else one of its kind."""
    text = sources.content(app / "README.md").decode(errors="replace")
    if found := re.search(rf"""\b{re.escape(key)}=(\d+\b|\\?["']([\w./-]+))""", text):
        return f'{key}="{found[2]}"' if found[2] else found[0]
    return f'{key}="."' if re.search("path|dir|folder", key) else f"{key}=1"


def _about_absent_flower(situation: Situation) -> Advice:
    text = "run `pip install flwr` there, or name the program's own environment with --python"
    modules = sources.near(situation.request)
    if not any(module.mentions("flwr") for module in modules):
        text += "; a loop with no framework needs no Flower, but a fedcount.Meter"
    return Advice(text, packages.to_install(situation, "flwr"))


def _about_open_files(situation: Situation) -> Advice:
    command, most = situation.command, open_files.most() or 0
    fitting = max((most - connections.FILES_OF_THE_SERVER) // connections.FILES_FOR_A_CLIENT, 1)
    return Advice(
        "raise the hard limit that `ulimit -Hn` shows, or rehearse fewer clients",
        [command.but(nodes=fitting)] if len(command.client) == 1 else [],
    )


def _about_another_release(situation: Situation) -> Advice:
    error = situation.failure.error
    if change := next((text for sign, text in _SINCE_1_0.items() if re.search(sign, error)), None):
        return Advice(f"{releases.WRITTEN_FOR_0_X}, where {change}")
    if re.match(r"[=~^]*0\.", packages.pin_of(situation, "flwr") or ""):
        return Advice(releases.WRITTEN_FOR_0_X)
    return packages.other_release(situation, "flwr", "Flower")
