"""The cases that `quantized_models.py` makes: a function of it, its options, the weight's dtype."""

_MLX_8 = {"bits": 8, "group_size": 32}

CASES = {
    "bnb_nf4": ("bitsandbytes", {"layer": "LinearNF4", "compress_statistics": False}, "uint4"),
    "bnb_fp4_nested": ("bitsandbytes", {"layer": "LinearFP4"}, "uint4"),
    "bnb_in_bfloat16": (
        "bitsandbytes",
        {"layer": "LinearNF4", "storage": "bfloat16"},
        "uint4",
    ),
    "bnb_under_fsdp": (
        "bitsandbytes",
        {"layer": "LinearNF4", "storage": "bfloat16", "is_sharded": True},
        "uint4",
    ),
    "bnb_int8": ("bitsandbytes", {"layer": "Linear8bitLt", "has_fp16_weights": False}, "int8"),
    "w4a16": ("compressed_tensors", {"scheme": "W4A16_ASYM", "group_size": 32}, "int4"),
    "w3a16": ("compressed_tensors", {"scheme": "W4A16", "group_size": 32, "num_bits": 3}, "int3"),
    "w8a16": ("compressed_tensors", {"scheme": "W8A16", "group_size": 32}, "int8"),
    "w8a8": ("compressed_tensors", {"scheme": "W8A8"}, "int8"),
    "w_fp8": ("compressed_tensors", {"scheme": "FP8"}, "float8_e4m3fn"),
    "w_nvfp4": ("compressed_tensors", {"scheme": "NVFP4"}, "float4_e2m1fn"),
    "w_mxfp4": ("compressed_tensors", {"scheme": "MXFP4A16"}, "float4_e2m1fn"),
    "w_mxfp8": ("compressed_tensors", {"scheme": "MXFP8A16"}, "float8_e4m3fn"),
    "block_fp8": ("fp8", {}, "float8_e4m3fn"),
    "ao_int8": ("torchao", {"config": "Int8WeightOnlyConfig"}, "int8"),
    "ao_float8": ("torchao", {"config": "Float8WeightOnlyConfig"}, "float8_e4m3fn"),
    "ao_nvfp4": ("torchao", {"config": "NVFP4WeightOnlyConfig"}, ("uint4", "float4_e2m1fn")),
    "mlx_3_and_8": ("mlx", {"bits": 3, "group_size": 64, "second": _MLX_8}, "uint3"),
    "mlx_mxfp4": (
        "mlx",
        {"bits": 4, "group_size": 32, "mode": "mxfp4", "second": _MLX_8 | {"mode": "affine"}},
        "float4_e2m1fn",
    ),
}
