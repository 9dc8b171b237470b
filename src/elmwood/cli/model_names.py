"""The names that `--model` takes."""

from typing import Any, NamedTuple


class Named(NamedTuple):
    family: str  # the estimator's name, less "Classifier" or "Regressor"
    parameters: dict[str, Any]


STACKS = {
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
    "auto": Named("AutoELM", {}),
    "elm": Named("ELM", {}),
    "os-elm": Named("ELM", {}),
    "rvfl": Named("ELM", {"direct_links": True}),
    "kernel": Named("KernelELM", {}),
    "kelm": Named("KernelELM", {}),
    "ki-elm": Named("KernelELM", {}),
    "multilayer": Named("MultilayerELM", {}),
    **{name: Named("MultilayerELM", {"autoencoder": kind}) for name, kind in STACKS.items()},
    "incremental": Named("IncrementalELM", {}),
    **{f"{method}-elm": Named("IncrementalELM", {"method": method}) for method in GROWTH_METHODS},
    "deep-kernel": Named("DeepKernelELM", {}),
    "hi-dkielm": Named("DeepKernelELM", {}),
    "dkielm": Named("DeepKernelELM", {"optimizer": None}),
    "deep-rvfl": Named("DeepRVFL", {}),
    "conv": Named("ConvELM", {}),
    "semi-supervised": Named("SemiSupervisedELM", {}),
    "ss-elm": Named("SemiSupervisedELM", {}),
}
