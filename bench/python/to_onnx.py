"""Copies a model folder into one for Transformers.js: `to_onnx.py FOLDER OUT fp32|fp16`.

ONNX Runtime's own builder writes the graph, with attention and norms fused.
"""

import runpy
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

# PyTorch comes first: it needs a newer C++ library than the system's, which ONNX would load.
import torch  # noqa: F401
from transformers import AutoConfig

# isort: split
import onnx


def main(folder, out, dtype):
    graphs = Path(out, "onnx")
    # In fp16 the builder fuses attention only for a GPU. The CPU runs that too, if its norms stay apart.
    target = ["-p", dtype, "-e", "cuda" if dtype == "fp16" else "cpu"]
    places = ["-i", folder, "-o", str(graphs), "-c", str(Path(out, "scratch"))]
    options = ["--extra_options", "hf_token=false", "prune_lm_head=true", "fuse_qk_norm_gqa=false"]
    with patch("sys.argv", ["builder", *places, *target, *options]):
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")

    # Transformers.js sizes its first, empty cache by the inputs' shapes, where the builder leaves the head size open.
    config = AutoConfig.from_pretrained(folder)
    model = onnx.load(graphs / "model.onnx", load_external_data=False)
    for value in [*model.graph.input, *model.graph.output]:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param == "kv_cache_dim":
                dimension.dim_value = config.head_dim
    onnx.save(model, graphs / "model.onnx")
    for name in ("config.json", "generation_config.json"):
        shutil.copyfile(Path(folder, name), Path(out, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
