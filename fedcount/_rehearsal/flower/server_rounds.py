"""Follows a server's loop from round to round, through those in which it sends nothing too."""

import threading
from collections.abc import Callable, Hashable

from fedcount._rehearsal.flower import plans
from fedcount._rehearsal.flower.plans import RunningLoop
from fedcount._rehearsal.flower.scores import ScoreReader
from fedcount._runs.events import Event
from fedcount._runs.exchanges import ExchangeCounter
from fedcount._runs.rounds import Batch


class ServerRounds:
    """Starts each batch in its round, and reads the loop's scores.

    Attributes:
      loop: The loop that sent the last batch, if it is one that fedcount knows.
    """

    def __init__(
        self, exchanges: ExchangeCounter, emit: Callable[[Event], None], *, has_scores: bool
    ) -> None:
        self.loop: RunningLoop | None = None
        self._exchanges, self._scores, self._has_scores = exchanges, ScoreReader(emit), has_scores
        self._lock = threading.Lock()
        self._step: object = None
        # The last loop that was seen inside a round, and the key of its strategy.
        self._counting: RunningLoop | None = None
        self._strategy: Hashable = None

    def begin(self, batch: Batch) -> int:
        """Returns the batch's index, as `ExchangeCounter.begin` does. Any thread may call it."""
        # The older API makes a call for each client, and one look at the stacks serves them all.
        step = batch.label, batch.message_type, batch.strategy
        with self._lock:
            is_new = step != self._step or batch.label is None
            if is_new:
                self._step, self.loop = step, plans.running_loop()
                self._pass_silent_rounds(self.loop, batch)
            index = self._exchanges.begin(batch)
            if is_new and self._exchanges.round:
                self._note_for_scores(self.loop, batch.label)
            return index

    def finish(self) -> None:
        """Notes that the server has returned, so that its last loop has run all of its rounds."""
        self._finish_the_loop()
        self.report_scores()

    def report_scores(self) -> None:
        self._scores.report()

    def _pass_silent_rounds(self, loop: RunningLoop | None, batch: Batch) -> None:
        """Starts each round that a loop has been through since its last message."""
        if loop is None or not loop.is_in_a_round or batch.label != loop.plan.current:
            return
        last = self._counting
        if last and last.plan.key == loop.plan.key:
            first = last.plan.current + 1
        else:
            self._finish_the_loop()
            # A loop of the program's own may resume at any round.
            first = 1 if loop.is_flowers else loop.plan.current
        self._counting, self._strategy = loop, batch.strategy
        self._start_empty(range(first, loop.plan.current))

    def _finish_the_loop(self) -> None:
        """Passes the last loop's remaining rounds. One of the program's own may have left early."""
        last = self._counting
        if last and last.is_flowers:
            self._start_empty(range(last.plan.current + 1, last.plan.rounds + 1))
        self._counting = None

    def _start_empty(self, labels: range) -> None:
        for label in labels:
            self._exchanges.begin(Batch(label, "", frozenset(), self._strategy))
            self._note_for_scores(self._counting, label)

    def _note_for_scores(self, loop: RunningLoop | None, label: int | None) -> None:
        if loop and self._has_scores:
            self._scores.see(loop.outcome, label, self._exchanges.round)
