"""ELM-AE: the autoencoder with a ridge penalty."""

from typing import Any, ClassVar

from elmwood.autoencoders.base import BaseAutoencoder, Decoder
from elmwood.autoencoders.reconstruction import Reconstruction
from elmwood.data.parameters import keep_parameters
from elmwood.data.rows import Rows


class ELMAutoencoder(BaseAutoencoder):
    """The ELM autoencoder of Kasun et al.

    With H = g(X W + b) for random orthogonal W, it solves

        B = (HᵀH + α I)⁻¹ HᵀX

    and encodes rows as g(X Bᵀ).

    Parameters
    ----------
    n_hidden : int, default=500
        Nodes, which is also the length of the code.
    alpha : float or "auto", default="auto"
        The ridge penalty α, the papers' 1 / C. By itself, "auto" is a thousandth of the leading
        eigenvalues of HᵀH. In a multilayer model it is what predicts held-out rows best.
    activation : {"tanh", "sigmoid", "relu", "sine"}, default="tanh"
        The function g.
    activate : bool, default=True
        If False, `transform` gives the linear code X Bᵀ.
    weight_scale : float or "auto", default="auto"
        A factor on W and b. The papers use 1. "auto" scales W to keep g nearly linear on the data,
        and moves b to the data's middle.
    code_scale : float or "auto", default="auto"
        A factor on X Bᵀ. The papers use 1; "auto" makes the code as large as g's bend.
    scale_inputs : bool, default=True
        Whether columns are first put on a common scale.
    fit_intercept : bool, default=True
        Whether X and H are centred. The papers do not centre.
    precision : {"auto", "int8", "float32", "float64"}, default="auto"
        "auto" is float64 for small jobs and float32 for large ones. "int8" is taken as float32:
        only a multilayer model rounds its autoencoders to 8 bits.
    device : str, default="cpu"
        "cpu", "cuda" or "cuda:N".
    random_state : int, Generator, RandomState or None, default=None
        The seed of W and b.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_hidden, n_features)
    alpha_, weight_scale_, code_scale_ : float
    precision_ : str
    """

    _reads_chunks: ClassVar = True
    _candidates: ClassVar = {"alpha": (1e-3, 1e-9, 1e-6, 1e-5, 1e-4, 1e-2, 0.03, 0.1, 1)}

    def __init__(
        self,
        n_hidden: int = 500,
        *,
        alpha: float | str = "auto",
        activation: str = "tanh",
        activate: bool = True,
        weight_scale: float | str = "auto",
        code_scale: float | str = "auto",
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _decoder(self, problem: Reconstruction, subsample: Rows) -> Decoder:
        spectrum = problem.spectrum(problem.sums())
        return Decoder(spectrum.ridge, {"alpha": spectrum.alpha_unit})
