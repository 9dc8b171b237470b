"""The one-node graphs that `backend.runtime` runs.

They ship ready-made, since the `onnx` package takes half a second to import. After a change here,
`python -m elmwood.backend.graphs` writes the files anew.
"""

HEADER = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>'

SOURCES = {
    "affine_float32": """(float[M, K] a, float[K, N] b, float[P, Q] c) => (float[M, N] out) {
        out = Gemm(a, b, c)
    }""",
    "affine_float64": """(double[M, K] a, double[K, N] b, double[P, Q] c) => (double[M, N] out) {
        out = Gemm(a, b, c)
    }""",
    "int8_product": """(uint8[M, K] a, int8[K, N] b) => (int32[M, N] out)
        <uint8 zero = {128}> {
        out = MatMulInteger(a, b, zero)
    }""",
    "scaled_int8_product": """(uint8[M, K] a, int8[K, N] b, float[N] c) => (float[M, N] out)
        <uint8 zero = {128}, float one = {1}> {
        out = com.microsoft.MatMulIntegerToFloat(a, b, one, c, zero)
    }""",
    "uint8_transpose": """(uint8[M, N] a) => (uint8[N, M] out) {
        out = Transpose(a)
    }""",
}


def compiled(name: str) -> bytes:
    from onnx import parser

    return parser.parse_model(f"{HEADER} {name} {SOURCES[name]}").SerializeToString()
