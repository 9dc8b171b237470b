"""The names that `--model` takes."""

from typing import Any, NamedTuple


class ModelSpec(NamedTuple):
    family: str  # the estimator's name, less "Classifier" or "Regressor"
    parameters: dict[str, Any]


STACK_AUTOENCODERS = {
    "ml-elm": "plain",
    "d-ml-elm": "denoising",
    "ml-gelm": "graph",
    "h-lr21-elm": "l21",
    "h-elm": "sparse",
    "ml-kelm": "kernel",
}
GROWTH_METHODS = ("i", "ci", "ei", "em", "b", "pc", "ag", "op")
# A name from a paper gives that paper's model. The general names, such as "multilayer", give the
# estimator's defaults, which may leave out a layer or approximate a kernel.
MODELS = {
    "auto": ModelSpec("AutoELM", {}),
    "elm": ModelSpec("ELM", {}),
    "os-elm": ModelSpec("ELM", {}),
    "rvfl": ModelSpec("ELM", {"direct_links": True}),
    "kernel": ModelSpec("KernelELM", {}),
    "kelm": ModelSpec("KernelELM", {"n_centers": None}),
    "ki-elm": ModelSpec("KernelELM", {"n_centers": None}),
    "multilayer": ModelSpec("MultilayerELM", {}),
    "ml-felm": ModelSpec(
        "MultilayerELM",
        {"autoencoder": "FisherAutoencoder", "autoencoder__scatter": "hidden", "depth": "full"},
    ),
    **{
        name: ModelSpec("MultilayerELM", {"autoencoder": kind, "depth": "full"})
        for name, kind in STACK_AUTOENCODERS.items()
    },
    "incremental": ModelSpec("IncrementalELM", {}),
    **{f"{name}-elm": ModelSpec("IncrementalELM", {"method": name}) for name in GROWTH_METHODS},
    "deep-kernel": ModelSpec("DeepKernelELM", {}),
    "hi-dkielm": ModelSpec("DeepKernelELM", {"hidden_layer_sizes": (100,)}),
    "dkielm": ModelSpec("DeepKernelELM", {"hidden_layer_sizes": (100,), "optimizer": None}),
    "deep-rvfl": ModelSpec("DeepRVFL", {}),
    "conv": ModelSpec("ConvELM", {}),
    "semi-supervised": ModelSpec("SemiSupervisedELM", {}),
    "ss-elm": ModelSpec("SemiSupervisedELM", {"laplacian_power": 1}),
}
