"""Parsing a declared message, with any release of protobuf."""

from absl.testing import absltest

from fedcount._protos.schema import Schema


class SchemaTest(absltest.TestCase):
    def test_a_message_with_a_stray_tag_is_not_read_in_part(self):
        schema = Schema({"Pair": "int32 first=1; int32 second=2"})
        self.assertEqual(schema.try_parse("Pair", b"\x08\x05\x10\x07").second, 7)
        self.assertIsNone(schema.try_parse("Pair", b"\x08\x05\x00\x10\x07"))


if __name__ == "__main__":
    absltest.main()
