"""Flower's row in the table of frameworks."""

from fedcount._rehearsal.flower import advice, apps, entry_names, scripts, suggestions
from fedcount._rehearsal.interfaces import Framework

FRAMEWORK = Framework(
    start="calling Flower's start_simulation, run_simulation or start_server",
    calls=entry_names.ALL,
    starts_a_run=lambda source: bool(entry_names.called_in(source)),
    prepare_script=scripts.prepare,
    run_script=scripts.run,
    hooks="fedcount._rehearsal.flower.without_data",
    commands_for=suggestions.commands_for,
    advice=advice.about,
    forbid=entry_names.forbid,
    kinds=(apps.KIND,),
    packages=("flwr",),
    settings={"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"},
)
