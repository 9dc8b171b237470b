"""A population divided into packs, as COA, ICOA and HCOBSO keep it."""

import numpy as np

from elmwood.optimize.box import Floats, Indices
from elmwood.optimize.methods.selection import keep_better
from elmwood.optimize.optimizer import check_count


class Packs:
    """Coyotes in rows; row i is in pack i mod n_packs.

    So `members[k]` is every pack's k-th member, in one block of memory. Packs are shuffled each
    generation, which makes a member's next two neighbours two random pack-mates.
    """

    def __init__(
        self, points: Floats, values: Floats, pack_size: int, rng: np.random.Generator
    ) -> None:
        self.points, self.values, self.rng = points, values, rng
        self.ages = np.zeros(len(points))
        self.resize(pack_size)

    def resize(self, pack_size: int) -> None:
        self.size, self.n_packs = pack_size, len(self.points) // pack_size
        self.rows = np.arange(len(self.points)).reshape(self.size, self.n_packs)
        self.mates = np.stack([np.roll(self.rows, -1, axis=0), np.roll(self.rows, -2, axis=0)])

    @property
    def members(self) -> Floats:
        """A view of shape (pack_size, n_packs, n_dims)."""
        return self.points.reshape(self.size, self.n_packs, -1)

    def reorder(self, order: Indices) -> None:
        self.points = self.points.take(order, axis=0)
        self.values, self.ages = self.values[order], self.ages[order]

    def shuffle_within(self) -> None:
        self.reorder(self.rng.permuted(self.rows, axis=0).ravel())

    def trade(self) -> None:
        """Let two coyotes of different packs change places."""
        if self.n_packs > 1:
            one, other = self.rng.permutation(self.n_packs)[:2]
            order = self.rows.flatten()
            order[one], order[other] = other, one
            self.reorder(order)

    def alphas(self) -> Floats:
        """Each pack's best member."""
        places = self.values.reshape(self.rows.shape).argmin(axis=0)
        return self.points.take(places * self.n_packs + self.rows[0], axis=0)

    def medians(self) -> Floats:
        ranked = np.sort(self.members, axis=0)
        return (ranked[(self.size - 1) // 2] + ranked[self.size // 2]) / 2

    def grow(self, leaders: Floats, weights: Floats) -> Floats:
        """Return x + w₁ (leader − xₚ) + w₂ (median − x_q), for `weights` of shape (2, N)."""
        pulls = self.points.take(self.mates, axis=0)
        np.subtract(leaders, pulls[0], out=pulls[0])
        np.subtract(self.medians(), pulls[1], out=pulls[1])
        pulls *= weights.reshape(*self.mates.shape, 1)
        return self.points + (pulls[0] + pulls[1]).reshape(self.points.shape)

    def breed(self) -> Floats:
        """Return a pup for each pack.

        One coordinate comes from each parent. Any other is uniform with probability 1 / n_dims,
        and otherwise from either parent.
        """
        mothers, fathers = self.members[:2]
        n_dims = mothers.shape[1]
        draws = self.rng.random(mothers.shape) * n_dims
        if n_dims > 1:
            first, skip = (self.rng.random((2, self.n_packs)) * [[n_dims], [n_dims - 1]]).astype(
                int
            )
            draws[self.rows[0], first] = 1
            draws[self.rows[0], first - 1 - skip] = n_dims
        # A draw below 1 is itself uniform on (0, 1).
        return np.where(draws < 1, draws, np.where(draws < (n_dims + 1) / 2, mothers, fathers))

    def select(self, trials: Floats, trial_values: Floats) -> None:
        """Take a trial for each coyote, then a pup for each pack, and age everyone.

        A trial replaces its coyote if it is better. A pup replaces the oldest pack-mate that
        is worse than it, if there is one.
        """
        n = len(self.points)
        keep_better(self.points, self.values, trials[:n], trial_values[:n])
        self.ages += 1
        pups, pup_values = trials[n:], trial_values[n : n + self.n_packs]
        worse = self.values.reshape(self.rows.shape) > pup_values
        ages_of_worse = self.ages.reshape(self.rows.shape) * worse
        packs = np.flatnonzero(worse.any(axis=0))
        dying = ages_of_worse.argmax(axis=0)[packs] * self.n_packs + packs
        self.points[dying] = pups.take(packs, axis=0)
        self.values[dying], self.ages[dying] = pup_values[packs], 0


def check_pack_size(name: str, pack_size: int, population_size: int) -> int:
    pack_size = check_count(name, pack_size, 3)
    if population_size % pack_size:
        raise ValueError(
            f"population_size={population_size} does not divide into packs of {name}={pack_size}; "
            f"set population_size to a multiple of {pack_size}, or change {name}."
        )
    return pack_size
