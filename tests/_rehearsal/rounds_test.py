import bisect

from absl.testing import absltest, parameterized

from fedcount._rehearsal.rounds import Batch, Rounds


def numbered(text):
    """A batch is TYPE[@LABEL][:CLIENTS], with a digit for each client."""
    rounds = Rounds()
    for word in text.split():
        word, _, clients = word.partition(":")  # noqa: PLW2901
        kind, _, label = word.partition("@")
        rounds.add(Batch(int(label) if label else None, kind, frozenset(clients or "01")))
    numbers = (bisect.bisect_right(rounds.starts, at) for at in range(len(text.split())))
    return "".join(map(str, numbers)), rounds.is_inferred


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
        ("one_call", "query", "1"),
    )
    def test_an_app_that_numbers_its_rounds(self, batches, expected):
        self.assertEqual(numbered(batches), (expected, False))

    @parameterized.named_parameters(
        ("one_type", "train train train", "123"),
        ("two_types", "query.a train.b query.a train.b", "1122"),
        ("evaluation_now_and_then", "train train evaluate train", "1223"),
        ("setup", "query train evaluate train evaluate", "01122"),
        ("first_evaluation", "evaluate train evaluate train evaluate", "01122"),
        ("one_by_one", "train:0 train:1 train:0 train:1", "1122"),
        ("one_by_one_twice", "query:0 train:0 query:1 train:1 query:0", "11112"),
        ("sampled", "train:01 train:23 train:12", "123"),
    )
    def test_an_app_that_does_not(self, batches, expected):
        self.assertEqual(numbered(batches), (expected, True))


if __name__ == "__main__":
    absltest.main()
