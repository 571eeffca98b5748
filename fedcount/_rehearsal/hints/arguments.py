"""Finds the arguments that a script needs, and a value for each, in the project's own files."""

import ast
import contextlib
import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fedcount._rehearsal import main_module, sources
from fedcount._rehearsal.hints import hydra
from fedcount._rehearsal.interfaces import Advice, Situation
from fedcount._rehearsal.sources import Source

_NUMBERS_A_CLIENT = re.compile(
    r"-*((.*[-_])?(client|node|partition|rank|cid)|(client|node|part\w*|site|user|worker|device)?"
    r"[-_]?(id|idx|index)|(client|node)[-_]?(no|number))"
)
# A value that is as good as any, by the argument's type or else by its name.
_BY_TYPE = {"int": "2", "float": "0.1"}
_BY_NAME = {"port": "8080", "addr|host|server|ip": "127.0.0.1:8080", "dir|path|folder|root": "."}
_PLAIN_VALUE = re.compile(r"[\w./:,+][\w./:,+=-]*")
_OF_SYS_ARGV = ("IndexError", "SystemExit")
_USAGE_ERROR = re.compile(r"SystemExit: 2$|MissingParameter|UsageError")


class _Argument(NamedTuple):
    """One call of argparse's `add_argument`, or of click's `option` or `argument`.

    Attributes:
      place: How many positional arguments come before it.
    """

    names: tuple[str, ...]
    keywords: dict[str | None, ast.expr]
    place: int = 0

    @property
    def name(self) -> str:
        return max(self.names, key=len)

    @property
    def attribute(self) -> str:
        return str(self.given("dest") or self.name.lstrip("-").replace("-", "_"))

    @property
    def is_option(self) -> bool:
        return self.name.startswith("-")

    @property
    def is_required(self) -> bool:
        if self.is_option:
            return self.given("required") is True
        return self.given("nargs") not in ("?", "*") and "default" not in self.keywords

    @property
    def defaults_to_none(self) -> bool:
        default = self.keywords.get("default", ast.Constant(None))
        is_flag = bool(self.keywords.keys() & {"action", "is_flag"})
        return isinstance(default, ast.Constant) and default.value is None and not is_flag

    def given(self, keyword: str) -> object:
        return sources.literal(self.keywords.get(keyword))


def required(script: Source, folder: Path, *, is_client: bool = False) -> list[str]:
    """Returns the arguments that a script requires. A client also gets {i} for its number."""
    arguments = _arguments(script, folder)
    numbers = (one for one in arguments if is_client and _NUMBERS_A_CLIENT.fullmatch(one.name))
    number, words = next(numbers, None), []
    for one in arguments:
        if one is number or one.is_required:
            words += [one.name] if one.is_option else []
            words.append("{i}" if one is number else _value(one, script, folder))
    return words + next(hydra.config_choices(script, ()), [])


def advice(situation: Situation) -> Advice | None:
    failure, request, command = situation.failure, situation.request, situation.command
    if situation.kind.has_config:
        return None
    if failure.client is None or not command.client:
        choices = _completed(sources.of_target(request), command.args, situation)
        commands, where = [command.but(args=(*command.args, *one)) for one in choices], "after --"
    else:
        at = failure.client % len(command.client)
        target, *given = main_module.command_of(command.client[at])
        choices = _completed(Source(sources.path_of(target, request.folder)), given, situation)
        texts = [" ".join([command.client[at], *map(quoted, one)]) for one in choices]
        before, after = command.client[:at], command.client[at + 1 :]
        commands = [command.but(client=(*before, text, *after)) for text in texts]
        where = "in --client"
    if commands or _USAGE_ERROR.search(failure.error):
        return Advice(f"give it its arguments {where}", commands)
    return None


def quoted(word: str) -> str:
    """Quotes a word of a --client."""
    return word if word == "{i}" else shlex.quote(word)


def _completed(script: Source, given: Sequence[str], situation: Situation) -> list[list[str]]:
    """Returns each set of further arguments that may get the script past its failure."""
    failure, folder = situation.failure, Path(situation.request.folder)
    if choices := hydra.completions(script, given, failure.error):
        return choices
    is_client = failure.client is not None and bool(situation.command.client)
    lacking = _not_given(_arguments(script, folder), given)
    if _USAGE_ERROR.search(failure.error) or failure.error.startswith(_OF_SYS_ARGV):
        lacking = [one for one in lacking if one.is_required]
    elif "None" in failure.error:
        lacking = [one for one in lacking if one.is_option and one.defaults_to_none]
        words = re.findall(r"\w+", failure.code or "")
        lacking = [one for one in lacking if one.attribute in words] or lacking
    else:
        return []
    further = []
    for one in lacking:
        is_number = is_client and _NUMBERS_A_CLIENT.fullmatch(one.name)
        further += [one.name] if one.is_option else []
        further.append("{i}" if is_number else _value(one, script, folder))
    return [further] if further else []


def _arguments(script: Source, folder: Path) -> list[_Argument]:
    declared, places = _declared(script, folder) or _read_from_sys_argv(script), itertools.count()
    return [one if one.is_option else one._replace(place=next(places)) for one in declared]


def _declared(script: Source, folder: Path) -> list[_Argument]:
    """Returns those of the script, or else of the nearest module that it imports and has any."""
    for source in sources.imported_by(script, folder):
        if source is not script and source.mentions("__main__"):
            continue  # That parser is for when the module is run by itself.
        names = ("add_argument", "option", "argument") if source.mentions("click") else ()
        found = [
            _Argument(flags, {keyword.arg: keyword.value for keyword in call.keywords})
            for call in source.calls(*names or ["add_argument"])
            if (flags := tuple(n for n in map(sources.literal, call.args) if isinstance(n, str)))
        ]
        if found:
            return found
    return []


def _read_from_sys_argv(script: Source) -> list[_Argument]:
    """Returns a positional argument for each `sys.argv[N]`, as far as the last that is needed."""
    lines = b"\n".join(script.parts).decode(errors="replace").splitlines()
    code = [line.partition("#")[0] for line in lines]
    found: dict[int, _Argument] = {}
    for before, line in zip(["", *code], code, strict=False):
        for place in map(int, re.findall(r"\bargv\[([1-9])\]", line)):
            # What it is assigned to names it, as an option's flag would.
            name = _name_in(line)
            keywords: dict[str | None, ast.expr] = {}
            if kind := re.search(r"\b(int|float)\((sys\.)?argv", line):
                keywords["type"] = ast.Name(kind[1])
            if re.search(r"len\((sys\.)?argv\) *>", before + line):
                keywords["default"] = ast.Constant("")
            found.setdefault(place, _Argument((name.lower(),), keywords))
    return [found.get(at, _Argument(("unused",), {})) for at in range(1, max(found, default=0) + 1)]


def _name_in(line: str) -> str:
    if re.search(r":[\"']? *(\+ *(str\()?|\{)(sys\.)?argv", line):
        return "port"
    assigned = re.match(r"\s*(?:\w+\.)?(\w+)\s*=", line)
    return assigned[1] if assigned else "id"


def _not_given(arguments: list[_Argument], given: Sequence[str]) -> list[_Argument]:
    flags = {word.partition("=")[0] for word in given}
    takes_value = {n for one in arguments if "action" not in one.keywords for n in one.names}
    positions = sum(
        not word.startswith("-") and before not in takes_value
        for before, word in zip(["", *given], given, strict=False)
    )
    options = [one for one in arguments if one.is_option and not flags & set(one.names)]
    return [one for one in arguments if not one.is_option][positions:] + options


def _value(argument: _Argument, script: Source, folder: Path) -> str:
    """Returns the value that the project's own commands use, or else one that the code takes."""
    return next(_possible_values(argument, script, folder), argument.attribute)


def _possible_values(argument: _Argument, script: Source, folder: Path) -> Iterator[str]:
    for words in _documented_commands(script, folder):
        pairs = itertools.pairwise(words)
        given = [word for before, word in pairs if before in argument.names]
        if not argument.is_option:
            given = list(itertools.takewhile(_PLAIN_VALUE.fullmatch, words))[argument.place :]
        yield from filter(_PLAIN_VALUE.fullmatch, given[:1])
    choices = argument.given("choices")
    if isinstance(choices, list | tuple):
        yield from map(str, choices)
    for source in sources.imported_by(script, folder):
        compared = rf"""\b{re.escape(argument.attribute)}\s*==\s*["']([\w.-]+)["']"""
        for part in source.parts:
            yield from re.findall(compared, part.decode(errors="replace"))
    kind = getattr(argument.keywords.get("type"), "id", "")
    if kind == "int" and "port" in argument.attribute:
        kind = ""
    yield from [_BY_TYPE[kind]] if kind in _BY_TYPE else []
    if re.search("conf|cfg", argument.attribute):
        configs = (one for one in sources.files_below(folder) if one.name != "pyproject.toml")
        suffixes = (".yaml", ".yml", ".json", ".toml")
        yield from (str(one.relative_to(folder)) for one in configs if one.suffix in suffixes)
    yield from (value for name, value in _BY_NAME.items() if re.search(name, argument.attribute))


def _documented_commands(script: Source, folder: Path) -> Iterator[list[str]]:
    """Yields the arguments with which the project's READMEs and shell scripts run a script."""
    starts = re.compile(rf"python.*[ /.]{re.escape(script.path.stem)}(?:\.py)? +([^`&|;#>]*)")
    for home in dict.fromkeys([script.path.parent, folder, folder.parent]):
        for file in sorted([*home.glob("README*"), *home.glob("*.sh")]):
            text = sources.content(file).decode(errors="replace").replace("\\\n", " ")
            for found in filter(None, map(starts.search, text.splitlines())):
                with contextlib.suppress(ValueError):
                    yield shlex.split(re.sub(r"(--[\w-]+)=", r"\1 ", found[1]))
