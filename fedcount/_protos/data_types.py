"""The `DataType` enum that TensorFlow and TFF share."""

# Its name there, its number, and the dtype.
TABLE = (
    ("DT_FLOAT", 1, "float32"),
    ("DT_DOUBLE", 2, "float64"),
    ("DT_INT32", 3, "int32"),
    ("DT_UINT8", 4, "uint8"),
    ("DT_INT16", 5, "int16"),
    ("DT_INT8", 6, "int8"),
    ("DT_STRING", 7, "str"),
    ("DT_COMPLEX64", 8, "complex64"),
    ("DT_INT64", 9, "int64"),
    ("DT_BOOL", 10, "bool"),
    ("DT_QINT8", 11, "qint8"),
    ("DT_QUINT8", 12, "quint8"),
    ("DT_QINT32", 13, "qint32"),
    ("DT_BFLOAT16", 14, "bfloat16"),
    ("DT_QINT16", 15, "qint16"),
    ("DT_QUINT16", 16, "quint16"),
    ("DT_UINT16", 17, "uint16"),
    ("DT_COMPLEX128", 18, "complex128"),
    ("DT_HALF", 19, "float16"),
    ("DT_RESOURCE", 20, "resource"),
    ("DT_VARIANT", 21, "variant"),
    ("DT_UINT32", 22, "uint32"),
    ("DT_UINT64", 23, "uint64"),
    ("DT_FLOAT8_E5M2", 24, "float8_e5m2"),
    ("DT_FLOAT8_E4M3FN", 25, "float8_e4m3fn"),
    ("DT_FLOAT8_E4M3FNUZ", 26, "float8_e4m3fnuz"),
    ("DT_FLOAT8_E4M3B11FNUZ", 27, "float8_e4m3b11fnuz"),
    ("DT_FLOAT8_E5M2FNUZ", 28, "float8_e5m2fnuz"),
    ("DT_INT4", 29, "int4"),
    ("DT_UINT4", 30, "uint4"),
    ("DT_INT2", 31, "int2"),
    ("DT_UINT2", 32, "uint2"),
    ("DT_FLOAT4_E2M1FN", 33, "float4_e2m1fn"),
)

# TF1's reference variables have their dtype's number plus this.
REFERENCE_OFFSET = 100
_BY_NUMBER = {
    number + offset: dtype for _, number, dtype in TABLE for offset in (0, REFERENCE_OFFSET)
}


def dtype_of(number: int) -> str:
    """One that is newer than the table has an unknown width."""
    return _BY_NUMBER.get(number) or f"dtype{number}"
