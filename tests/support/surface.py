"""What a program can rely on: fedcount's signatures, members and flags, as plain data."""

import dataclasses
import importlib
import inspect

import fedcount
from fedcount import testing


def _parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Gives each public function, class and method its parameters: name, kind and default."""
    found = {}
    for module in (fedcount, testing):
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value) and name != "FedcountError":
                found[name] = _parameters(value)
            for member, method in vars(value).items() if dataclasses.is_dataclass(value) else ():
                if inspect.isfunction(method) and not member.startswith("_"):
                    found[f"{name}.{member}"] = _parameters(method)
    return found


def members():
    classes = {name: getattr(fedcount, name) for name in fedcount.__all__}
    return {
        name: sorted(
            member
            for member in {*dir(value), *(field.name for field in dataclasses.fields(value))}
            if not member.startswith("_")
        )
        for name, value in classes.items()
        if dataclasses.is_dataclass(value)
    }


def flags(command):
    """Gives each option and argument how many values it takes, and whether it repeats."""
    parameters = importlib.import_module(f"fedcount._cli.{command}").command.params
    return {
        flag: [0 if getattr(one, "is_flag", False) else one.nargs, one.multiple]
        for one in parameters
        for flag in one.opts
    }
