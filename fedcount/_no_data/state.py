"""Where `TEXT_MARK` was."""

from fedcount._no_data.unknown import TEXT_MARK

__all__ = ["TEXT_MARK"]
