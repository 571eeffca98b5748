import bisect
import re

from absl.testing import absltest, parameterized

from fedcount._rehearsal.flower.message_counter import meaning_of
from fedcount._runs.rounds import Batch, RoundFinder

BATCH = re.compile(r"(?:(\w)/)?([\w.]+)(?:@(\d+))?(?::(\d+))?")


def numbered(text):
    """A batch is [STRATEGY/]TYPE[@LABEL][:CLIENTS], with a digit for each client."""
    rounds = RoundFinder()
    for word in text.split():
        strategy, kind, label, clients = BATCH.fullmatch(word).groups()
        batch = Batch(label and int(label), kind, frozenset(clients or "01"), strategy)
        rounds.add(batch, meaning_of(kind, ()).purpose)
    numbers = (bisect.bisect_right(rounds.starts, at) for at in range(len(text.split())))
    return "".join(map(str, numbers)), rounds.doubt


class RoundsTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("from_1", "train@1 evaluate@1 train@2 evaluate@2", "1122"),
        ("from_0", "query@0 query@1 query@2", "123"),
        ("from_0_after_a_setup", "query train@0 train@1", "012"),
        ("setup_of_the_same_type", "query query@1 query@2", "012"),
        ("only_0", "query@0", "1"),
        ("resumed", "train@50 train@51", "12"),
        ("one_strategy_after_another", "train@1 train@2 train@1 train@2", "1234"),
        ("older_api", "get_parameters:0 train@1:0 train@1:1 train@2:1", "0112"),
        ("older_workflow", "get_parameters@0:0 train@1 train@1 train@2", "0112"),
        ("properties", "get_properties get_properties train@1 get_properties train@2", "00112"),
        ("first_evaluation", "evaluate@0 train@1 evaluate@1 train@2", "0112"),
        ("queries_first", "query query train@1 train@2", "0012"),
        ("query_last", "train@1 train@2 query", "122"),
        ("strategy_started_again", "a/train@1 b/train@1 b/train@2", "123"),
        ("own_message_in_a_strategys_round", "query@1 a/train@1 a/train@2 evaluate@2", "1122"),
        ("own_message_between_strategies", "a/train@1 evaluate@1 b/train@1", "112"),
        ("steps_with_no_number", "train@1 query query train@2 query query", "111222"),
        ("one_call", "query", "1"),
    )
    def test_an_app_that_numbers_its_rounds(self, batches, expected):
        self.assertEqual(numbered(batches), (expected, None))

    @parameterized.named_parameters(
        ("one_type", "train train train", "123"),
        ("two_types", "query.a train.b query.a train.b", "1122"),
        ("evaluation_now_and_then", "train train evaluate train", "1223"),
        ("setup", "query train evaluate train evaluate", "01122"),
        ("first_evaluation", "evaluate train evaluate train evaluate", "01122"),
        ("one_by_one", "train:0 train:1 train:0 train:1", "1122"),
        ("one_by_one_twice", "query:0 train:0 query:1 train:1 query:0", "11112"),
        ("numbered_setup", "query@0 train train train", "0123"),
        ("sampled", "train:01 train:23 train:12", "123"),
    )
    def test_an_app_that_does_not(self, batches, expected):
        self.assertEqual(numbered(batches), (expected, "inferred"))

    def test_rounds_with_no_number_after_some_with_one_are_doubted(self):
        self.assertEqual(numbered("train@1 train@2 train train"), ("1222", "lumped"))


if __name__ == "__main__":
    absltest.main()
