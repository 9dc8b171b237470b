"""HI-DKIELM: autoencoder layers, then a few Gaussian nodes that an optimiser places."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from elmwood.autoencoders import ELMAutoencoder
from elmwood.autoencoders.base import N_ANCHORS
from elmwood.backend import Backend, select
from elmwood.backend.memory import require_memory
from elmwood.data.parameters import COMMON_RULES, SCALE, Rule, draw_seed, keep_parameters
from elmwood.data.rows import Rows
from elmwood.models.growing import GROWTH_RULES, GrowingModel
from elmwood.models.network import Draft, Learner, Network
from elmwood.models.outputs import Classifier, Regressor
from elmwood.models.ridge_network import RidgeNetwork
from elmwood.optimize import Optimizer, get_method
from elmwood.readout.growth.loop import Method, best_scale, grow, pilot_error
from elmwood.readout.growth.penalty import judge_penalty, noise_shift
from elmwood.readout.growth.search import KernelNodes, usual_sharpness
from elmwood.readout.growth.splits import GROWTH_LIMIT, GrowthSample, Split, growing_bytes
from elmwood.readout.growth.updates import LeastSquares
from elmwood.readout.ridge import RidgeFit
from elmwood.readout.summary import working_bytes
from elmwood.readout.task import Task
from elmwood.stored import stored

# Under a penalty, nodes that do no clear harm average out the chance in earlier ones.
LENIENCY = 0.01
_SIZES = COMMON_RULES["hidden_layer_sizes"]


class _DeepKernelELM(GrowingModel, RidgeNetwork):
    _rules: ClassVar = GROWTH_RULES | {
        "gamma": SCALE,
        "hidden_layer_sizes": Rule(
            lambda value: (
                value == "auto"
                if isinstance(value, str)
                else np.shape(value) == (0,) or _SIZES.allows(value)
            ),
            "'auto' or a sequence of positive integers, such as (100, 30) or ()",
        ),
    }

    hidden_layer_sizes: Sequence[int] | str
    optimizer: str | type[Optimizer] | None
    max_evals: int
    gamma: float | str

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        max_hidden: int = 50,
        optimizer: str | type[Optimizer] | None = "hcobso",
        max_evals: int = 900,
        target_error: float = 0.0,
        patience: int | None = 20,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    @property
    def _width(self) -> int:
        return int(self.max_hidden)

    @property
    def _n_anchors(self) -> int:
        return N_ANCHORS

    @property
    def _optimizer(self) -> type[Optimizer] | None:
        return None if self.optimizer is None else get_method(self.optimizer, argument="optimizer")

    def _draw(self, task: Task) -> Draft:
        sample, seed = GrowthSample.of(task, self.max_hidden), draw_seed(task.rng)
        total = float(task.rows.weight.sum())
        shift = None if isinstance(self.alpha, str) else self.alpha / total
        features = task.inputs(self.scale_inputs, GROWTH_LIMIT)
        sizes = () if isinstance(self.hidden_layer_sizes, str) else self.hidden_layer_sizes
        for number, size in enumerate(sizes, start=1):
            encoder = ELMAutoencoder(int(size)).learn(features, task, f"autoencoder {number}")
            features = features.then(encoder.layer)
        splits = sample.splits(features)
        gamma = self._gamma(splits, shift, seed)
        method, progress = self._method(gamma, shift), task.progress("nodes")
        stop = replace(self._stop, leniency=LENIENCY)
        grown = grow(method, splits, stop, self.fit_intercept, seed, progress=progress)
        shift, residuals = judge_penalty(grown, shift)
        choices = {
            "alpha": shift * total,
            "gamma": gamma,
            "growth_curve": grown.curve,
            "hidden_layer_sizes": tuple(map(int, sizes)),
        }
        # The terms of a sharp node's exponent cancel, and so few nodes are cheap in float64.
        return Draft(
            features.then(grown.layers()[0]), choices, True, grown.unseen(sample, residuals)
        )

    def _method(self, gamma: float, shift: float | None) -> Method:
        nodes = KernelNodes(gamma, self._optimizer, int(self.max_evals))
        if shift is None:
            return Method(nodes, LeastSquares, lambda one: noise_shift(one.error, one.n_effective))
        return Method(nodes, LeastSquares, lambda one: shift / one.split.weight)

    def _gamma(self, splits: list[Split], shift: float | None, seed: int) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)

        def error(gamma: float) -> float:
            method = self._method(gamma, shift)
            return pilot_error(method, splits, self.max_hidden, self.fit_intercept, seed)

        usual = usual_sharpness(splits[0].Z)
        return usual if self.optimizer else best_scale(error, usual)

    def _solve(self, network: Learner) -> RidgeFit:
        assert isinstance(network, Network)
        alpha = network.choices["alpha"] if isinstance(self.alpha, str) else self.alpha
        backend = select(self.device, network.precision)
        return network.solve(self._targets, backend, alpha, self.fit_intercept)

    def _require_feasible(self, rows: Rows, n_rows: float, backend: Backend) -> None:
        self._optimizer  # noqa: B018
        n_inputs, n_targets = rows.X.shape[1], self._targets.n_columns
        for size in () if isinstance(self.hidden_layer_sizes, str) else self.hidden_layer_sizes:
            encoding = partial(ELMAutoencoder.working_bytes, n_rows=n_rows, n_inputs=n_inputs)
            require_memory(encoding, "hidden_layer_sizes", int(size), backend)
            n_inputs = int(size)

        def bytes_needed(width: int, itemsize: int) -> float:
            growing = growing_bytes(width, n_rows, n_inputs, n_targets)
            return max(growing, working_bytes(width, n_rows, n_inputs, n_targets, itemsize))

        require_memory(bytes_needed, "max_hidden", self._width, backend)

    @property
    def gamma_(self) -> float:
        """The sharpness that nodes share, or that their search starts from."""
        return self._solved().choices["gamma"]

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...]:
        """The widths of the autoencoder layers in use."""
        return self._solved().choices["hidden_layer_sizes"]


@stored
class DeepKernelELMRegressor(Regressor, _DeepKernelELM):
    """HI-DKIELM for real targets: a very small network, whose every node is searched for.

    After any autoencoder layers, Gaussian nodes exp(−Σⱼ sⱼ (xⱼ − cⱼ)²) are added one at a time.
    The optimiser seeks the centre c and the sharpnesses s that lower the regularised error most.
    That happens on a sample of the rows. The output weights are a ridge fit to all of them.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto", default="auto"
        The width of each autoencoder layer; () for none. "auto" keeps a layer only if it helps
        on held-out rows.
    max_hidden : int, default=50
        The most Gaussian nodes.
    optimizer : str, subclass of Optimizer or None, default="hcobso"
        Any method of `elmwood.optimize`. None gives DKIELM: centres are training rows, and all
        nodes share one sharpness.
    max_evals : int, default=900
        The most candidates that the optimiser scores for each node.
    target_error : float, default=0.0
        Growth stops at this training error, as a share of the targets' variance: 1 − R².
    patience : int or None, default=20
        Growth stops once this many nodes have not lowered the error on held-out rows, and the
        nodes after the least error are dropped. None keeps every node.
    gamma : float or "auto", default="auto"
        The sharpness that DKIELM's nodes share, and that a search starts from.
    alpha : float or "auto", default="auto"
        The ridge penalty, the paper's 1 / C. "auto" has the least error on held-out rows.
    precision : {"auto", "float32", "float64"}, default="auto"
        Of the final solve and of predictions. "auto" is float64.

    The other parameters are those of `ELMRegressor`.

    Attributes
    ----------
    n_hidden_ : int
    growth_curve_ : ndarray of shape (n_nodes_added, 3)
    hidden_layer_sizes_ : tuple of int
    alpha_, gamma_ : float
    """


@stored
class DeepKernelELMClassifier(Classifier, _DeepKernelELM):
    """HI-DKIELM for classes: `DeepKernelELMRegressor` on one-hot targets.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the rows of each class. "balanced" gives all classes equal total weight.

    The other parameters and attributes are those of `DeepKernelELMRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        max_hidden: int = 50,
        optimizer: str | type[Optimizer] | None = "hcobso",
        max_evals: int = 900,
        target_error: float = 0.0,
        patience: int | None = 20,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        class_weight: Any = None,
        scale_inputs: bool = True,
        fit_intercept: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())
