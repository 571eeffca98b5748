"""Warns where the program asks whether there is a GPU, in any framework."""

import re

from fedcount._no_data import notes
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Library
from fedcount._runs.prediction_events import Assumed

_QUESTIONS = re.compile(
    r"torch\.(backends\.)?(cuda|mps|xpu|accelerator)\.(is_available|is_bf16_supported|device_count)"
    r"|tensorflow\..*\.(list_(physical|logical)_devices|is_gpu_available|gpu_device_name)"
    r"|jax\..*\.((local_)?devices|default_backend)"
    r"|transformers\..*\.is_torch_(cuda|bf16|bf16_gpu|mps)_available"
)


def rule(call: Call) -> None:
    if _QUESTIONS.fullmatch(f"{call.module}.{call.name}"):
        notes.report(
            Assumed(
                "the app asks whether there is a GPU, and got this machine's answer; if its dtype"
                " follows the answer, it sends other sizes elsewhere"
            )
        )


LIBRARY = Library(rule)
