"""The `DataType` enum that TensorFlow and TFF share."""

# In the order of their numbers, from 1.
_DTYPES = """
    float32 float64 int32 uint8 int16 int8 str complex64 int64 bool qint8 quint8 qint32 bfloat16
    qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64 float8_e5m2
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 int2 uint2
    float4_e2m1fn
    """.split()
_OTHER_NAMES = {"float16": "half", "float32": "float", "float64": "double", "str": "string"}
# Its name there, its number, and the dtype.
TABLE = tuple(
    (f"DT_{_OTHER_NAMES.get(dtype, dtype).upper()}", number, dtype)
    for number, dtype in enumerate(_DTYPES, start=1)
)

# TF1's reference variables have their dtype's number plus this.
REFERENCE_OFFSET = 100
_BY_NUMBER = {
    number + offset: dtype for _, number, dtype in TABLE for offset in (0, REFERENCE_OFFSET)
}


def dtype_of(number: int) -> str:
    """Returns the dtype with this number. One that is newer than the table has an unknown width."""
    return _BY_NUMBER.get(number) or f"dtype{number}"
