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
            self.assertEqual(load(self.write("report.json", text)).to_dict(), json.loads(text))


if __name__ == "__main__":
    absltest.main()
