"""The former name of `provenance`."""

from fedcount._core.provenance import ClientsFrom

__all__ = ["ClientsFrom"]
