"""A rehearsed `Meter` gives its parent the run that it has itself."""

import concurrent.futures
import contextlib

import numpy as np
from absl.testing import absltest

import fedcount
from fedcount._runs import building, events, log_builder, meter_events


class StoppedError(Exception):
    pass


def rehearsed(loop, stop_after=None, rounds=None, data=True):
    builder = log_builder.LogBuilder()

    def emit(event):
        builder.add(events.decode(events.encode(event)))

    def stop(event):
        emit(event)
        raise StoppedError

    meter_events.listen(
        lambda: meter_events.MeterEvents(emit, stop_after=stop_after, stop=stop, data=data)
    )
    try:
        meter = fedcount.Meter()
    finally:
        meter_events.listen(lambda: None)
    with contextlib.suppress(StoppedError):
        loop(meter)
    return building.build_run(builder.log(), rounds, data), meter


def varied(meter):
    meter.score(round="start", accuracy=0.1)
    for number in ("a", ("b", 2)):
        meter.score(round=number, loss=2)
        for client in ("ann", 7):
            where = {"round": number, "client": client}
            for _ in range(2):
                meter.down({"w": np.ones(9, "float32"), "n": 1}, **where)
                meter.down(b"key", name="keys", **where)
                meter.up(np.arange(300.0), bits="entropy", sparse="packed", **where)
    meter.up(1, round="a", client="late")


class MeterEventsTest(absltest.TestCase):
    def test_the_run_is_the_meters_own(self):
        run, meter = rehearsed(varied)
        self.assertEqual(run, meter.recorded)
        self.assertEqual(run.to_dict(), meter.recorded.to_dict())

    def test_there_are_no_scores_without_data(self):
        self.assertEmpty(rehearsed(varied, data=False)[0].to_dict()["scores"])

    def test_it_stops_at_the_next_round_and_projects(self):
        def loop(meter):
            for number in range(3):
                for client in (number, 9):
                    meter.up(
                        meter.down(bytes(5), round=number, client=client),
                        round=number,
                        client=client,
                    )
            self.fail("it went on")

        run, _ = rehearsed(loop, stop_after=2, rounds=1000)
        self.assertEqual((run.total.up.bytes, run.total.up.exact), (10_000, True))
        self.assertEqual((run.client_names, run.series()[-1]["name"]), ((0, 9, 1), 999))

    def test_threads_are_stopped_only_if_they_keep_in_step(self):
        def in_a_thread(places):
            def send(meter):
                for number, client in places:
                    meter.up(bytes(5), round=number, client=client)

            def loop(meter):
                with concurrent.futures.ThreadPoolExecutor(1) as pool:
                    pool.submit(send, meter).result()

            run, _ = rehearsed(loop, stop_after=2, rounds=9)
            return run.rehearsed_rounds, run.total.up.bytes

        self.assertEqual(in_a_thread([(n, c) for n in range(9) for c in range(3)]), (2, 135))
        self.assertEqual(in_a_thread([(n, c) for c in range(3) for n in range(9)]), (9, 135))

    def test_a_round_that_ends_after_the_next_begins_is_whole(self):
        def loop(meter):
            for number in range(9):
                meter.down(bytes(5), round=number, client=0)
                meter.down(bytes(2), round=number, client=0)
                if number:
                    meter.up(bytes(3), round=number - 1, client=0)

        run, _ = rehearsed(loop, stop_after=2, rounds=10)
        self.assertEqual([(t.bytes, t.exact) for t in run.total], [(70, True), (30, True)])


if __name__ == "__main__":
    absltest.main()
