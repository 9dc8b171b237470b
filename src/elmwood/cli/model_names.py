"""The names that `--model` takes."""

from typing import Any, NamedTuple


class ModelSpec(NamedTuple):
    family: str  # the estimator's name, less "Classifier" or "Regressor"
    parameters: dict[str, Any]


STACK_AUTOENCODERS = {
    "ml-felm": "fisher",
    "ml-elm": "plain",
    "d-ml-elm": "denoising",
    "ml-gelm": "graph",
    "h-lr21-elm": "l21",
    "h-elm": "sparse",
    "ml-kelm": "kernel",
}
GROWTH_METHODS = ("i", "ci", "ei", "em", "b", "pc", "ag", "op")
MODELS = {
    "auto": ModelSpec("AutoELM", {}),
    "elm": ModelSpec("ELM", {}),
    "os-elm": ModelSpec("ELM", {}),
    "rvfl": ModelSpec("ELM", {"direct_links": True}),
    "kernel": ModelSpec("KernelELM", {}),
    "kelm": ModelSpec("KernelELM", {}),
    "ki-elm": ModelSpec("KernelELM", {}),
    "multilayer": ModelSpec("MultilayerELM", {}),
    **{
        name: ModelSpec("MultilayerELM", {"autoencoder": kind})
        for name, kind in STACK_AUTOENCODERS.items()
    },
    "incremental": ModelSpec("IncrementalELM", {}),
    **{
        f"{method}-elm": ModelSpec("IncrementalELM", {"method": method})
        for method in GROWTH_METHODS
    },
    "deep-kernel": ModelSpec("DeepKernelELM", {}),
    "hi-dkielm": ModelSpec("DeepKernelELM", {}),
    "dkielm": ModelSpec("DeepKernelELM", {"optimizer": None}),
    "deep-rvfl": ModelSpec("DeepRVFL", {}),
    "conv": ModelSpec("ConvELM", {}),
    "semi-supervised": ModelSpec("SemiSupervisedELM", {}),
    "ss-elm": ModelSpec("SemiSupervisedELM", {}),
}
