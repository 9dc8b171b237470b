"""HI-DKIELM, the hybrid intelligent deep kernel incremental extreme learning machine.

The paper's pseudocode (its Table 2) was not available to us, so the steps below are reconstructed,
and numbered by us, from its section "The proposed HI-DKIELM". Equation numbers are the paper's.

    1. Extract features with cascaded ELM autoencoders (Fig. 3).
    Then, for each new kernel node h(x) = exp(−Σⱼ γⱼ (xⱼ − cⱼ)²):
        2. Search for its centre c and its widths γ by HCOBSO (Table 1, eq. 11 to 24).
        3. Extend the factorisation of the penalised system by that node (after eq. 8 and 9).
        4. Update the residual E.
        5. Stop at L nodes, or at the target error.
    6. Solve for the output weights β = (HᵀH + I / C)⁻¹ HᵀT, which equals the
       Hᵀ(HHᵀ + I / C)⁻¹ T of eq. 1.

The paper's L is `max_hidden`, and its 1 / C is `alpha`. It says that HCOBSO optimises the output
weights too, but no search can beat eq. 1 on the same objective. Step 6 is the ridge readout that
all our models share, so it is in `RidgeELM._train`.

Whatever we have added to the paper is marked "Ours". `hi_dkielm_auto.py`, which is ours too, calls
`fit` more than once if settings are left to "auto".
"""

from dataclasses import dataclass, replace

import numpy as np

from elmwood.autoencoders import BaseAutoencoder
from elmwood.autoencoders.layer import learn_layers
from elmwood.autoencoders.stack import make_stack
from elmwood.backend import HOST
from elmwood.features.layers import FeatureMap
from elmwood.growth.gain import Gain
from elmwood.growth.network import GrowingNetwork
from elmwood.growth.sample import GrowthSample, NetworkData
from elmwood.growth.scale import best_scale
from elmwood.growth.search_space import Gaussian, SearchBox, SearchSpace, median_gamma
from elmwood.growth.stopping import MIN_ERROR, Growth, Stopping, fold_models
from elmwood.growth.updates import LeastSquares, Update
from elmwood.optimize import Optimizer
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import is_significantly_lower
from elmwood.uncertainty.residuals import OutOfSample

# The search for a node: the optimiser's population, and the rounds that share `max_evals`.
POPULATION_SIZE = 20
MAX_ROUNDS = 3
# A round that adds less to the gain has found no more than chance would, and is the last.
MIN_ROUND_GAIN = 3.0
# The smallest α / n, which keeps the system solvable. Nodes peak at one, so it needs no scale.
MIN_PENALTY = 1e-13
# The readout tries smaller penalties in steps of this factor.
PENALTY_STEP = 5
# Under a penalty, later nodes average out the noise in earlier ones. So nodes are kept unless they
# raise the validation error by more than this share.
PRUNING_TOLERANCE = 0.01
# A network with this many times the error of a fold model has had a failed search.
MAX_ERROR_RATIO = 1.5


@dataclass(frozen=True)
class Settings:
    """The parameters of `DeepKernelELMRegressor`. None for `alpha` or `gamma` means "auto"."""

    hidden_layer_sizes: tuple[int, ...]
    stopping: Stopping
    optimizer: type[Optimizer] | None  # None gives the paper's DKIELM, which has no search.
    max_evals: int
    alpha: float | None
    gamma: float | None
    scale_inputs: bool
    fit_intercept: bool
    noise_factor: float = 10.0  # An automatic α is this many times the training error.


@dataclass(frozen=True)
class GrownFeatures:
    """The map from X to H, and what step 6 and the estimator need to know about it."""

    features: FeatureMap
    alpha: float
    gamma: float
    curve: np.ndarray
    out_of_sample: OutOfSample


def fit(context: FitContext, sample: GrowthSample, settings: Settings, seed: int) -> GrownFeatures:
    """Run steps 1 to 5 on a sample of the rows."""
    # Step 1. It runs on the CPU, because the search would magnify another device's rounding.
    context = replace(context, rows=sample.rows, backend=HOST)
    stack = autoencoders(settings.hidden_layer_sizes)
    encoder = learn_layers(stack, context, settings.scale_inputs).code

    # Steps 2 to 5.
    datasets = sample.datasets(encoder)
    gamma = settings.gamma or _choose_gamma(datasets, settings, sample.total_weight, seed)
    growth = grow(datasets, gamma, settings, sample.total_weight, seed, context.progress("nodes"))

    # Ours: the α for step 6, and validation residuals to calibrate probabilities and intervals.
    growth = _replace_failed_network(growth)
    alpha = settings.alpha
    if alpha is None:
        alpha = _readout_penalty(growth, sample, settings) * sample.total_weight
    out_of_sample = growth.out_of_sample(sample, alpha / sample.total_weight)
    features = encoder.then(growth.networks[0].layer(growth.n_hidden))
    return GrownFeatures(features, alpha, gamma, growth.curve(), out_of_sample)


def autoencoders(hidden_layer_sizes: tuple[int, ...]) -> list[BaseAutoencoder]:
    """The layers of step 1. Each learns B = (HᵀH + αI)⁻¹ HᵀX, and encodes X as tanh(X Bᵀ)."""
    return make_stack("plain", hidden_layer_sizes, "tanh")


def grow(
    datasets: list[NetworkData],
    gamma: float,
    settings: Settings,
    total_weight: float,
    seed: int,
    progress: str | None = None,
) -> Growth:
    """Steps 2 to 5: add kernel nodes one at a time.

    The paper grows one network. Ours: on a small table, fold models grow beside it in the same
    way, to estimate its validation error.
    """
    stopping = settings.stopping
    networks = [
        GrowingNetwork(data, LeastSquares, stopping.max_hidden, settings.fit_intercept, (seed, i))
        for i, data in enumerate(datasets)
    ]
    spaces = [SearchSpace(network, gamma) for network in networks]

    for _ in stopping.sizes(progress):
        for network, space in zip(networks, spaces, strict=True):
            penalty = _penalty(network, settings, total_weight)  # α / n, the paper's 1 / (C N)

            # Step 2: find the c and γ with the largest gain ‖hᵀE‖² / (hᵀh − ‖Qᵀh‖² + α / n).
            best = search_node(space, Gain(network, penalty), settings)
            [node] = network.evaluate(space.accept(best))

            # Step 3: A = HᵀH + I / C gains a row and a column. Eq. 8 borders the kernel matrix in
            # this way when training rows arrive, and we apply it to nodes. Where eq. 9 updates
            # the inverse of A, we extend its triangular factor, A = RᵀR with H = Q R.
            q = network.update.extend_factor(node.h, penalty)

            # Step 4: E ← E − q qᵀT. A node that depends on the earlier ones changes nothing.
            if q is not None:
                network.update.update_residual(q)
            network.record(node)

        # Step 5. Ours: also stop once the validation error no longer falls, and prune back.
        if stopping.should_stop(networks):
            break
    return stopping.prune(networks, PRUNING_TOLERANCE)


def search_node(space: SearchSpace, gain: Gain, settings: Settings) -> Gaussian:
    """Step 2. HCOBSO itself is in `optimize/methods/hcobso.py`.

    Ours: the start at a badly fitted row, the rounds that each free a few inputs, and the cost of
    narrow nodes. They are in `search_space.py`.
    """
    node = space.best_start(gain, vary_gamma=settings.optimizer is not None)
    if settings.optimizer is None or not node.gamma.any():
        return node
    n_rounds = min(MAX_ROUNDS, settings.max_evals)
    for _ in range(n_rounds):
        box = SearchBox(node, space.inputs, gain)
        optimizer = settings.optimizer(
            box.bounds,
            max_evals=settings.max_evals // n_rounds,
            population_size=POPULATION_SIZE,
            x0=box.origin,
            rng=space.network.rng,
        )
        while not optimizer.done:
            optimizer.tell(box.losses(optimizer.ask()))
        improvement = box.losses(box.origin)[0] - optimizer.best_value
        if improvement > 0:
            node = box.node_at(optimizer.best_x)
        if improvement < MIN_ROUND_GAIN:
            break
    return node


# Everything below is ours.


def _penalty(network: GrowingNetwork[Update], settings: Settings, total_weight: float) -> float:
    """α / n for the network's next node."""
    if settings.alpha is None:
        return _noise_penalty(network, network.train_error, settings)
    return max(settings.alpha / (total_weight * network.data.train_fraction), MIN_PENALTY)


def _noise_penalty(network: GrowingNetwork[Update], error: float, settings: Settings) -> float:
    """An α / n that follows the training error: large on noisy targets, and tiny on exact ones."""
    return max(settings.noise_factor * error / network.data.n_observations, MIN_PENALTY)


def _readout_penalty(growth: Growth, sample: GrowthSample, settings: Settings) -> float:
    """The α / n of the last node, or a smaller one for as long as that validates clearly better."""
    train_error = growth.curve()[growth.n_hidden - 1, 1]
    penalty = _noise_penalty(growth.networks[0], train_error, settings)
    best = growth.out_of_sample(sample, penalty)
    while (smaller := penalty / PENALTY_STEP) > MIN_PENALTY:
        trial = growth.out_of_sample(sample, smaller)
        if not is_significantly_lower(sample.losses(trial), sample.losses(best), best.weight):
            break
        penalty, best = smaller, trial
    return penalty


def _choose_gamma(
    datasets: list[NetworkData], settings: Settings, total_weight: float, seed: int
) -> float:
    """A search only needs a gamma to start from. DKIELM keeps its gamma, so that is validated."""
    gamma = median_gamma(datasets[0].Z)
    if settings.optimizer is not None:
        return gamma

    def grow_trial(rows: list[NetworkData], gamma: float, stopping: Stopping) -> Growth:
        return grow(rows, gamma, replace(settings, stopping=stopping), total_weight, seed)

    return best_scale(grow_trial, gamma, datasets, settings.stopping.max_hidden)


def _replace_failed_network(growth: Growth) -> Growth:
    """Keep the best fold model instead of the final network, if that is far worse on all rows.

    On few rows a search can miss what the fold models found. Their validation errors would then
    promise an accuracy that the network does not have.
    """

    def error(network: GrowingNetwork[Update]) -> float:
        return network.errors(growth.n_hidden)[-1].sum() / network.data.weight.sum() + MIN_ERROR

    best, *others = sorted(fold_models(growth.networks), key=error)
    if error(growth.networks[0]) <= MAX_ERROR_RATIO * error(best):
        return growth
    return Growth([best, *others], growth.n_hidden)
