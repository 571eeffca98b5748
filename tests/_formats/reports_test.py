"""Reports of schema 1, as users have stored them. These texts must never be edited."""

import json

from absl.testing import absltest

import fedcount
from tests.support import base

INVENTORY = """{"schema": 1, "kind": "inventory",
"total": {"tensors": 2, "parameters": 6, "elements": 6, "bytes": 24, "packed_bytes": 24,
  "secure_elements": 0, "unspecified_tensors": 1, "exact": false},
"model": {"tensors": 1, "parameters": 6, "elements": 6, "bytes": 24, "packed_bytes": 24,
  "secure_elements": 0, "unspecified_tensors": 0, "exact": true},
"trainable": {"tensors": 1, "parameters": 6, "elements": 6, "bytes": 24, "packed_bytes": 24,
  "secure_elements": 0, "unspecified_tensors": 0, "exact": true},
"tensors": [
  {"path": "w", "shape": [2, 3], "dtype": "float32", "elements": 6, "bytes": 24, "bits": 32,
   "secure": false, "placement": "server", "role": "model", "trainable": true, "device": "/gpu:0"},
  {"path": "seen", "shape": null, "dtype": "str", "elements": null, "bytes": null, "bits": null,
   "secure": false, "placement": null, "role": "state", "trainable": false, "device": null}],
"warnings": ["careful"]}"""

PAYLOAD = """{"schema": 1, "kind": "payload",
"down": {"tensors": 0, "parameters": 0, "elements": 0, "bytes": 0, "packed_bytes": 0,
  "secure_elements": 0, "unspecified_tensors": 0, "exact": true},
"up": {"tensors": 1, "parameters": 8, "elements": 8, "bytes": 32, "packed_bytes": 5,
  "secure_elements": 8, "unspecified_tensors": 0, "exact": true},
"phases": 1,
"transfers": [{"direction": "up", "intrinsic": "federated_secure_sum", "phase": 1, "tensors": [
  {"path": "x", "shape": [8], "dtype": "int32", "elements": 8, "bytes": 32, "bits": 5,
   "secure": true, "placement": "clients", "role": "model", "trainable": null, "device": null}]}],
"warnings": []}"""


class StoredReportsTest(base.TestCase):
    def test_they_open_whole(self):
        for text, load in [(INVENTORY, fedcount.read), (PAYLOAD, fedcount.payload)]:
            self.assert_holds(load(self.write("report.json", text)).to_dict(), json.loads(text))

    def reopened(self, **changes):
        report = json.loads(INVENTORY)
        report["tensors"][0] |= changes
        report["total"]["bytes"] = report["tensors"][0]["bytes"] or 0
        return fedcount.read(self.write("report.json", json.dumps(report)))

    def test_a_size_stays_as_recorded_whatever_is_known_of_its_dtype_today(self):
        learned_since = self.reopened(dtype="int4", bytes=None, bits=None)
        self.assertEqual((learned_since[0].bytes, learned_since[0].bits), (None, None))
        from_later = self.reopened(dtype="float12", bytes=9, bits=12)
        self.assertEqual((from_later.bytes, from_later.packed_bytes), (9, 9))

    def test_only_a_path_a_shape_and_a_dtype_are_needed_and_new_keys_are_passed_over(self):
        row = {"path": "w", "shape": [2, 3], "dtype": "int16", "colour": "red"}
        report = {"schema": 1, "kind": "inventory", "tensors": [row], "mood": 1}
        held = fedcount.read(self.write("report.json", json.dumps(report)))
        self.assertEqual(list(held), [fedcount.Tensor("w", (2, 3), "int16")])

    def test_an_edited_shape_is_refused(self):
        with self.assertRaisesRegex(fedcount.FedcountError, "size of 'w' doesn't fit its shape"):
            self.reopened(shape=[2, 300])


if __name__ == "__main__":
    absltest.main()
