from pathlib import Path

from elmwood.backend.graphs import SOURCES, compiled

for name in SOURCES:
    Path(__file__).with_name(f"{name}.onnx").write_bytes(compiled(name))
