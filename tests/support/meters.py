"""Counts one message with a `Meter`."""

import fedcount


def sent(message, **options):
    meter = fedcount.Meter()
    meter.up(message, round=1, client=1, **options)
    return meter.recorded.heaviest.up


def total(run, direction):
    return run.to_dict()["total"][direction]["bytes"]
