"""What the parent tells one run without data."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Scenario:
    """How one run makes up what the data would decide.

    Attributes:
      is_large: Whether lengths, counts, widths and dtypes are made up large, or small.
      answers: The side to take at each test. Others take the last if `is_large`, else the first.
      first_answers: The side to take the first time in a turn, where the other leads to an error.
      mixes: Whether a test gets each answer in turn or, if `is_large`, random ones.
    """

    is_large: bool = False
    answers: dict[str, int] = dataclasses.field(default_factory=dict)
    first_answers: dict[str, int] = dataclasses.field(default_factory=dict)
    mixes: bool = False


@dataclasses.dataclass(frozen=True)
class Setting:
    """The setting of one run.

    Attributes:
      loaders: The functions, as MODULE:FUNCTION, that give an unknown in place of running.
      stubs: The modules that are an unknown, installed or not.
      most_memory: The bytes past which the run ends, to leave the memory to the one beside it.
    """

    loaders: tuple[str, ...] = ()
    stubs: tuple[str, ...] = ()
    scenario: Scenario = dataclasses.field(default_factory=Scenario)
    most_memory: int | None = None
