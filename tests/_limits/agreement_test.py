"""For generated runs and limits, `check`, `sweep` and `assert_payload` agree, and are sound."""

import collections
import json
import random
import re
import warnings
from typing import NamedTuple

from absl.testing import absltest, parameterized

import fedcount
from fedcount import testing
from tests.support import base
from tests.support.runs import played

_FRAMING = 100  # What `played` adds to a message on the wire.
_KEYS = ("max_down", "max_up", "max_total", "max_client_total", "max_tensor", "max_up_elements")


class Case(NamedTuple):
    """A program, as each round's (down, up) bytes by client, of which `seen` rounds are run."""

    rounds: list[dict[int, tuple[int, int]]]
    clients: int
    seen: int
    length: int | None
    is_planned: bool

    def run(self):
        is_stopped = self.seen < len(self.rounds)
        return played(
            *self.rounds[: self.seen + 1],
            clients=self.clients,
            stopped=is_stopped,
            length=self.length,
            plans={1: len(self.rounds)} if self.is_planned else {},
        )

    def witnessed(self):
        """The rounds that were run, and the downloads that open the next."""
        opening = [
            {client: (down, None) for client, (down, _) in sent.items()}
            for sent in self.rounds[self.seen : self.seen + 1]
        ]
        return [*self.rounds[: self.seen], *opening]


def generated(chance):
    clients, length = chance.randint(1, 4), chance.randint(2, 7)
    picked = chance.choice([clients, chance.randint(1, clients)])
    down = chance.randint(50, 60)
    ups = [chance.choice([10, chance.randint(10, 40)]) for _ in range(clients)]
    turn, way, step = chance.randint(1, length), chance.choice("du--"), chance.choice([-9, 1, 300])
    rounds = [
        {
            client: (
                down + (step if way == "d" and number >= turn else 0),
                ups[client] + (step if way == "u" and number >= turn else 0),
            )
            for client in sorted(chance.sample(range(clients), picked))
        }
        for number in range(length)
    ]
    seen = chance.randint(1, length)
    given = chance.choice([None, length, length, chance.randint(seen, length)])
    return Case(rounds, clients, seen, given if seen < length else None, chance.random() < 0.5)


def figure(rounds, key, wire):
    """Counts what `key` limits by plain arithmetic. Each message is one int8 tensor."""
    framing = _FRAMING if wire else 0
    moves = [
        (client, way, size + framing)
        for sent in rounds
        for client, sizes in sent.items()
        for way, size in zip(("down", "up"), sizes, strict=True)
        if size is not None
    ]
    by_client = collections.Counter()
    for client, _, size in moves:
        by_client[client] += size
    if key.endswith("total"):
        return by_client.total() if key == "max_total" else max(by_client.values())
    return max(size for _, way, size in moves if key == "max_tensor" or way in key)


class AgreementTest(base.TestCase):
    def of_check(self, run, limits):
        self.write("run.json", json.dumps(run.to_dict()))
        keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in limits.items())
        self.write("fedcount.toml", f'[[budget]]\nsource = "run.json"\n{keys}')
        ran = self.run_command("check", "--json")
        (result,) = json.loads(ran.out)["budgets"][0]["limits"]
        self.assertEqual(ran.code, int(result["verdict"] != "held"))
        return result["verdict"]

    def of_sweep(self, run, limits):
        swept = fedcount.sweep(lambda setting: run, {"setting": [1]}, **limits)
        (entry,) = swept.to_dict()["entries"]
        self.assertEqual(swept.largest is not None, entry["verdict"] == "held")
        return entry["verdict"]

    def of_assertion(self, run, limits):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                testing.assert_payload(run, **limits)
        except AssertionError as error:
            return "broken" if re.search("over the limit", str(error)) else "unknown"
        return "held"

    @parameterized.parameters(range(3))
    def test_one_verdict_that_nothing_seen_contradicts(self, seed):
        chance, verdicts = random.Random(seed), collections.Counter()
        for _ in range(100):
            case, key = generated(chance), chance.choice(_KEYS)
            wire = key in _KEYS[:4] and chance.random() < 0.3
            whole, seen = figure(case.rounds, key, wire), figure(case.witnessed(), key, wire)
            bound = chance.choice([seen - 1, seen, whole - 1, whole, whole + 40, 10**6])
            run, limits = case.run(), {key: bound, "wire": wire}
            verdict = self.of_check(run, limits)
            verdicts[verdict] += 1
            context = f"{case} {limits}"
            self.assertEqual(self.of_sweep(run, limits), verdict, context)
            self.assertEqual(self.of_assertion(run, limits), verdict, context)
            if case.seen == len(case.rounds):
                self.assertEqual(verdict, "held" if whole <= bound else "broken", context)
            elif verdict == "held":
                self.assert_is_borne_out(case, key, wire, bound, context)
        self.assertGreater(min(verdicts[one] for one in ("held", "broken", "unknown")), 5)

    def assert_is_borne_out(self, case, key, wire, bound, context):
        witnessed = case.witnessed()
        self.assertLessEqual(figure(witnessed, key, wire), bound, context)
        sizes = collections.defaultdict(set)
        for sent in witnessed:
            for client, (down, up) in sent.items():
                sizes["down"].add(down)
                sizes[client] |= {up} - {None}
        self.assertLessEqual(max(map(len, sizes.values())), 1, f"a size changed: {context}")
        uploads = {c: up for sent in case.rounds[: case.seen] for c, (_, up) in sent.items()}
        if key != "max_down" and len(set(uploads.values())) > 1:
            self.assertLen(uploads, case.clients, f"an unseen client may be heavier: {context}")
        if key.endswith("total"):
            least_rounds = len(case.rounds) if case.is_planned else case.seen + 1
            self.assertGreaterEqual(case.length or 0, least_rounds, context)
            # Any round that was seen may come again in every later one.
            for again in case.rounds[: case.seen]:
                rounds = case.rounds[: case.seen] + [again] * (case.length - case.seen)
                self.assertLessEqual(figure(rounds, key, wire), bound, context)


if __name__ == "__main__":
    absltest.main()
