"""Logs of scores, as loggers and spreadsheets write them."""

import os

from absl.testing import absltest, parameterized

import fedcount
from fedcount._comparing.scores import logs
from fedcount._core import limits
from tests.support import base

SCORES = {1: 0.5, 2: 0.75, 3: 0.91}
WANDB = (
    '"Step","ours - acc","ours - acc__MIN","ours - acc__MAX","FedAvg - acc","FedAvg - acc__MIN"\n'
    '"1","0.5","0.5","0.5","0.1","0.1"\n"2","0.75","0.75","0.75","",""\n'
    '"3","0.91","0.91","0.91","0.3","0.3"\n'
)
LIGHTNING = "epoch,step,train_loss,val_acc\n" + "".join(
    f"{epoch},{100 * epoch + 49},1.5,\n{epoch},{100 * epoch + 99},,{score}\n"
    for epoch, score in enumerate(SCORES.values())
)


class LogsTest(base.TestCase):
    def read(self, content, score=None, round_column=None):
        return logs.read(self.write("log.csv", content), score, round_column, "ours")

    @parameterized.named_parameters(
        ("plain", "round,acc\n1,0.5\n2,0.75\n3,0.91", None),
        ("any_case", "Server Round,ACC,Loss\n1,.5,3\n2,0.75,2\n3,9.1e-1,1\n", "acc"),
        ("tensorboard", "Wall time,Step,Value\n1.7e9,1,0.5\n1.8e9,2,0.75\n1.9e9,3,0.91\n", "acc"),
        ("wandb_export", WANDB, "acc"),
        ("wandb_export_unnamed", WANDB, None),
        ("wandb_history", ",_step,round,acc,_runtime\n0,0,1,.5,9\n1,2,2,.75,9\n2,4,3,.91,9", "acc"),
        ("lightning", LIGHTNING, "acc"),
        ("epochs_from_1", "epoch,acc\n1,0.5\n2,0.75\n3,0.91\n", None),
        ("a_column_each", "round,FedAvg,Ours\n1,0,0.5\n2,0,0.75\n3,0,0.91\n", "acc"),
        ("decimal_commas", "sep=;\r\nRound;Acc\r\n1;0,5\r\n2;0,750\r\n3,0;0,91\r\n", None),
        ("quoted_commas", 'round,acc\n1,"0,5"\n2,"0,75"\n3,"0,91"\n', None),
        ("percent", "round\tacc\n1\t50%\n2\t75 %\n3\t91.0%\n", None),
        ("utf_16", "round\tacc\n1\t0.5\n2\t0.75\n3\t0.91\n".encode("utf-16"), None),
        ("title", '"Ours", by round\nrounds,3\nlr,0.1\n\n,\nround,acc\n1,.5\n2,.75\n3,.91', None),
        ("margins", ",,\n,round,acc,\n\n,1,0.5,\n,,,\n,2,0.75\n,3,0.91,,\nA note\n", None),
        ("gaps", "round,acc\n3,0.91\n0,\n1,0.5\n4,NaN\n5,#N/A\n2,0.75\n6\n", None),
        ("appended", "round,acc\n1,0.5\n2,0.75\nround,acc\n2,0.75\n3,0.91\n", None),
        ("text_column", "method,round,acc\na,1,0.5\na,2,0.75\na,3,0.91\n", None),
        (
            "lookalikes",
            "time_per_round,local_epochs,step,acc\n7,5,1,.5\n7,5,2,.75\n7,5,3,.91",
            "acc",
        ),
    )
    def test_layouts(self, content, score):
        found = self.read(content, score)
        self.assertEqual(list(found.by_round.items()), list(SCORES.items()))
        self.assertIsNone(found.counted_from_0)

    @parameterized.parameters(
        ("round;loss\n1.000;2,302\n2.000;1,871\n", {1000: 2.302, 2000: 1.871}),
        ('round,loss\n"1,000",2.302\n"2,000","1,234.5"\n', {1000: 2.302, 2000: 1234.5}),
        ("round;loss\n1;2.302\n2;−1.871\n", {1: 2.302, 2: -1.871}),
    )
    def test_thousands(self, content, scores):
        self.assertEqual(self.read(content).by_round, scores)

    def test_rounds_that_count_from_0(self):
        steps = "Step,Value\n0,0.1\n1,0.5\n"
        self.assertEqual(self.read(steps)[1:3], ({0: 0.1, 1: 0.5}, "Step"))
        self.assertEqual(self.read(steps, None, "step+1")[1:3], ({1: 0.1, 2: 0.5}, None))
        self.assertEqual(self.read(steps, None, "step+0")[1:3], ({0: 0.1, 1: 0.5}, None))
        self.assertRegex(self.read(LIGHTNING, "acc").warnings[0], "its 0 is taken for round 1")
        self.assertEqual(list(self.read(LIGHTNING, "acc", "epoch+0").by_round), [0, 1, 2])
        every_other = "epoch,step,loss,acc\n0,9,1,\n1,19,,0.5\n2,29,1,\n3,39,,0.6\n"
        self.assertEqual(self.read(every_other, "acc").by_round, {2: 0.5, 4: 0.6})

    @parameterized.parameters(
        ("round,acc,loss\n1,0.5,2\n", None, "score is in doubt.* are 'round', 'acc', 'loss'$"),
        ("round,train/acc,eval/acc\n1,0.5,0.4\n", "acc", "may be 'train/acc', 'eval/acc'"),
        ("round,top5_accuracy,acc\n1,0.9,0.4\n", "accuracy", "may be 'top5_accuracy', 'acc'"),
        ("sep=;\nRunde;Acc\n1;0,5\n2;0,9\n", None, "the columns are 'Runde', 'Acc'$"),
        ("round,loss\n1,0.5\n", "acc", "no score 'acc'.* are 'round', 'loss'$"),
        (",acc\n1,0.5\n", None, "no column counts rounds.* are 'column 1', 'acc'$"),
        ("round,key,acc\n1,2,0.5\n", None, "rounds is in doubt.* are 'round', 'key', 'acc'$"),
        ("epoch,step,acc\n5,1,0.5\n10,2,0.6\n", None, "rounds is in doubt"),
        ("epoch,acc\n4,0.5\n9,0.6\n", None, r"starts at 4.*'epoch\+1'"),
        ("round,acc\n1,0.5\n1,0.6\n", None, "lines 2 and 3 have different scores"),
        ("round,acc\n1,0.5\n,0.6\n", None, "line 3 has a score, and nothing in 'round'"),
        ("round,acc\n1.5,0.5\n", None, "line 2: 1.5, .* no round's number"),
        ("round,acc\n-1,0.5\n", None, "line 2: -1, .* no round's number"),
        ("round,acc\n1,0.5\n2,high\n", None, "line 3: 'high', in the column 'acc', is not a"),
        ("round;acc\n1;0,5\n2;0.6\n", None, "line 3: '0.6'.* another decimal mark"),
        ("time,step,acc\n9,1,0.5\nTotal,3,1.1\n", "acc", "line 3 starts with 'Total'"),
        ("round,acc\nno.,%\n1,50\n", None, "line 2: 'no.', in the column 'round', is not a"),
        ("round,acc\n1,0,5\n", None, "line 2 has 3 cells and the header has 2"),
        ('round,loss\n1,"2,302"\n', None, "line 2: the comma in '2,302' may be decimal"),
        ('round,acc\n1,0.5\n2,"0.6\n3,0.7\n', None, "not valid CSV"),
        ("round,acc\n1,\n", "acc", "'acc' has no numbers"),
        ("1,0.5\n2,0.6\n", None, "expected CSV with a header"),
        (" \n", None, "is empty"),
        (b"PK\x03\x04", None, "save the sheet as CSV"),
    )
    def test_doubt_is_an_error(self, content, score, message):
        with self.assertRaisesRegex(fedcount.FedcountError, f"log.csv: .*{message}"):
            self.read(content, score)

    def test_a_log_past_the_limit(self):
        path = self.write("log.csv", "round,acc\n1,0.5\n")
        os.truncate(path, limits.SCORE_LOG_BYTES.most + 1)
        with self.assertRaisesRegex(fedcount.FedcountError, "limit of .* log of scores"):
            logs.read(path, None, None, "ours")


if __name__ == "__main__":
    absltest.main()
