"""HI-DKIELM's automatic settings, which are ours: grow a variant too, and keep the better one."""

from dataclasses import replace

import numpy as np

from elmwood.data.parameters import draw_seed
from elmwood.growth import hi_dkielm
from elmwood.growth.hi_dkielm import GrownFeatures, Settings
from elmwood.growth.sample import GrowthSample
from elmwood.growth.scale import UNDERFIT_ERROR
from elmwood.selection.context import FitContext
from elmwood.selection.trial_fit import is_significantly_lower

# hidden_layer_sizes="auto" tries one autoencoder of this width, if the table has more columns.
AUTOENCODER_WIDTH = 100
# A faint signal under a strong common factor, as in the Hill-Valley data, needs large output
# weights, and so a far weaker penalty.
WEAK_NOISE_FACTOR = 0.01


def default_layer_sizes(n_features: int) -> tuple[int, ...]:
    return (AUTOENCODER_WIDTH,) if n_features > AUTOENCODER_WIDTH else ()


def fit_best(context: FitContext, settings: Settings, layers_are_optional: bool) -> GrownFeatures:
    """Fit HI-DKIELM. Autoencoders and a weak penalty must validate clearly better to be kept."""
    sample = GrowthSample.draw(context, settings.stopping.max_hidden)
    seed = draw_seed(context.rng)

    def losses(grown: GrownFeatures) -> np.ndarray:
        return sample.losses(grown.out_of_sample)

    best = hi_dkielm.fit(context, sample, settings, seed)
    weight = best.out_of_sample.weight

    if layers_are_optional and settings.hidden_layer_sizes:
        shallow_settings = replace(settings, hidden_layer_sizes=())
        shallow = hi_dkielm.fit(context, sample, shallow_settings, seed)
        if not is_significantly_lower(losses(best), losses(shallow), weight):
            best, settings = shallow, shallow_settings

    if settings.alpha is None and np.average(losses(best), weights=weight) > UNDERFIT_ERROR:
        weak_settings = replace(settings, noise_factor=WEAK_NOISE_FACTOR)
        weak = hi_dkielm.fit(context, sample, weak_settings, seed)
        if is_significantly_lower(losses(weak), losses(best), weight):
            best = weak
    return best
