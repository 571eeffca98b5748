"""Counters and loops."""

from replies import metrics


def unknown_every_tenth_step(x, y):
    step, marks = 0, []
    for _row in x:
        step += 1  # noqa: SIM113
        if step % 10 == 0:
            marks += [1.0]
    return metrics(marks=marks)


def unknown_early_stopping(x, y):
    history = []
    while True:
        history.append(1.0)
        if x.std() / len(history) < 0.2:
            return metrics(history=history)
