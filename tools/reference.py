"""Writes the parts of the reference that the code knows: options, the API and input limits.

`make docs` runs this, and a test fails if a page is stale. It needs no framework.
"""

import importlib
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import click

import fedcount
from fedcount import testing
from fedcount._cli import group
from fedcount._core import limits

FOLDER = Path(__file__).resolve().parent.parent / "docs/reference"

_GENERATED = re.compile(r"(?s)(?<=<!-- generated -->\n).*(?=<!-- end -->)")
_WIDTH = 100


def _wrapped(text: str, indent: str = "") -> str:
    one_line = " ".join(text.split())
    return textwrap.fill(
        one_line, _WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def _item(name: str, text: str) -> str:
    return _wrapped(f"- `{name}`: {text}", "  ")


def _summary(documented: object) -> str:
    """Returns the first paragraph of a docstring."""
    return (inspect.getdoc(documented) or "").split("\n\n")[0]


def _as_markdown(help_text: str) -> str:
    """Keeps a glob's star, or an angle bracket, in an option's help from becoming markup."""
    return re.sub(r"([*<])", r"\\\1", help_text)


def _option_item(option: click.Option) -> str:
    choices = "|".join(getattr(option.type, "choices", ()))
    value = "" if option.is_flag else option.metavar or choices
    return _item(f"{option.opts[0]} {value}".strip(), _as_markdown(option.help or ""))


def _command_names() -> list[str]:
    return group._group.list_commands(click.Context(group._group))


def commands() -> Iterator[str]:
    """Yields each command with its own options, and then each shared option once."""
    by_name = {
        name: importlib.import_module(f"fedcount._cli.{name}").command for name in _command_names()
    }
    takers: dict[str, list[str]] = {}
    for name, command in by_name.items():
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                takers.setdefault(_option_item(option), []).append(name)
    options: dict[tuple[str, ...], list[str]] = {}
    for item, names in takers.items():
        options.setdefault(tuple(names), []).append(item)

    for name, command in by_name.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command))[1:])
        yield f"### {name}"
        yield _wrapped(f"`fedcount {name} {usage}`: {command.get_short_help_str(limit=200)}")
        if own := options.pop((name,), None):
            yield "\n".join(own)
    yield "### Shared options"
    for sharers, items in options.items():
        yield f"For {', '.join(f'`{name}`' for name in sharers)}:"
        yield "\n".join(items)


def _call(name: str, function: Callable[..., object]) -> str:
    """Returns a signature with no annotations and no `self`."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("=Ellipsis", "=...")


def _members(kind: type) -> Iterator[str]:
    """Yields the attributes that a class's docstring lists, and its own documented members."""
    attributes = (inspect.getdoc(kind) or "").partition("\nAttributes:\n")[2].split("\n\n")[0]
    for name, text in re.findall(r"(?ms)^  (\w[\w, ]*): (.*?)(?=^  \w|\Z)", attributes):
        yield _item(name, text)
    for name, member in vars(kind).items():
        is_property = hasattr(member, "fget") or hasattr(member, "attrname")
        if name.startswith(("_", "to_")) or not (is_property or inspect.isfunction(member)):
            continue
        yield _item(name if is_property else _call(name, member), _summary(member))


def api() -> Iterator[str]:
    """Yields each public function with its signature, and each class with its members."""
    public = {name: getattr(fedcount, name) for name in fedcount.__all__}
    public |= {f"testing.{name}": getattr(testing, name) for name in testing.__all__}
    yield "## Functions"
    yield "\n".join(
        _item(_call(name, value), _summary(value))
        for name, value in public.items()
        if inspect.isfunction(value)
    )
    yield "## Classes"
    for name, value in public.items():
        if inspect.isclass(value) and not issubclass(value, Exception):
            yield f"### {name}"
            yield _wrapped(_summary(value))
            yield "\n".join(_members(value))


def input_limits() -> Iterator[str]:
    """Yields the list of how much input fedcount takes."""
    every = [value for value in vars(limits).values() if isinstance(value, limits.Limit)]
    yield "\n".join(f"- {limit.most:,} {limit.what}" for limit in every)


PAGES = {"commands.md": commands, "api.md": api, "input-limits.md": input_limits}


def fresh(page: str) -> str:
    """Returns a page's text, with its generated part written anew."""
    part = "\n" + "\n\n".join(PAGES[page]()) + "\n\n"
    text, found = _GENERATED.subn(lambda _: part, (FOLDER / page).read_text("utf-8"))
    assert found == 1, f"{page} has no place for its generated part"
    return text


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(fresh(page), "utf-8")
