"""Predicts what a program sends by running it without its data.

Whatever is made up carries a mark (`made_up`, `unknown`, `marks`), which the program's rewritten
source passes on (`rewrite`, with its hooks in `calls`, `operations`, `access` and `control`). A
library's call on marked values runs only if that library's module in `libraries` vouches for it
(`running`). Any other is skipped, and gives an unknown (`skipping`, `outcomes`).

Several runs follow the sides of each test on a marked value (`predicting`, `scenarios`). A size
is predicted only if no run found it unknown, and all runs have it (`agreement`).
"""

from fedcount._no_data.predicting import rehearse_without_data
from fedcount._no_data.setting import Setting

__all__ = ["Setting", "rehearse_without_data"]
