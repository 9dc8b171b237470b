"""The array code of the update rules, against their formulas written one member at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmwood.optimize import BSO, DE, HCOBSO, IBSO, minimize
from elmwood.optimize.methods.packs import Packs


def random_packs(size, n_packs, n_dims, seed=0):
    rng = np.random.default_rng(seed)
    return Packs(rng.random((size * n_packs, n_dims)), rng.random(size * n_packs), size, rng)


@pytest.mark.parametrize("size", [3, 5, 10])
def test_growth_follows_the_formula(size):
    packs = random_packs(size, 4, 6)
    weights = packs.rng.random((2, 4 * size))
    trials = packs.grow(packs.alphas(), weights)
    for row, x in enumerate(packs.points):
        place, pack = divmod(row, 4)
        mates = packs.points[pack::4]
        alpha = mates[packs.values[pack::4].argmin()]
        p, q = mates[(place + 1) % size], mates[(place + 2) % size]
        w1, w2 = weights[:, row]
        assert_allclose(trials[row], x + w1 * (alpha - p) + w2 * (np.median(mates, axis=0) - q))


def test_shuffling_keeps_packs_and_trading_swaps_two_coyotes():
    def rosters():
        return [set(packs.values[pack::4]) for pack in range(4)]

    packs = random_packs(5, 4, 2)
    points_by_value = dict(zip(packs.values, packs.points.tolist(), strict=True))
    before, order = rosters(), packs.values.copy()
    packs.shuffle_within()
    assert rosters() == before
    assert not np.array_equal(packs.values, order)
    packs.trade()
    assert sorted(len(a - b) for a, b in zip(rosters(), before, strict=True)) == [0, 0, 1, 1]
    assert dict(zip(packs.values, packs.points.tolist(), strict=True)) == points_by_value


def test_a_pup_takes_from_both_parents_and_a_little_from_chance():
    packs = random_packs(3, 20_000, 5)
    pups = packs.breed()
    from_mother, from_father = pups == packs.members[:2]
    assert from_mother.any(axis=1).all()
    assert from_father.any(axis=1).all()
    by_chance = ~(from_mother | from_father)
    assert_allclose(by_chance.mean(axis=0), 3 / 5 * 1 / 5, atol=0.01)
    assert_allclose(from_mother.mean(axis=0), from_father.mean(axis=0), atol=0.02)
    assert_allclose(np.quantile(pups[by_chance], [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.02)


def test_a_pup_replaces_the_oldest_worse_coyote_or_dies():
    packs = random_packs(3, 2, 1)
    packs.values[:], packs.ages[:] = [1, 1, 5, 2, 9, 3], [9, 0, 4, 0, 2, 0]
    packs.select(np.arange(8.0)[:, None], np.array([9, 0.5, 9, 9, 9, 9, 4, 4]))
    assert_array_equal(packs.values, [1, 0.5, 4, 2, 9, 3])
    assert_array_equal(packs.ages, [10, 1, 0, 1, 3, 1])
    assert_array_equal(packs.points[1:3, 0], [1, 6])


def test_de_combines_three_distinct_other_members():
    # Member i is 0.25 + 0.25 eᵢ, so a trial shows who took part in it.
    points = 0.25 + 0.25 * np.eye(6)
    optimizer = DE([(0, 1)] * 6, population_size=6, x0=points, recombination=1, rng=0)
    optimizer.tell(np.zeros(len(optimizer.ask())))
    for _ in range(20):
        weights = (optimizer.ask() - 0.25) * 4
        assert_array_equal(np.sort(weights), [[-0.5, 0, 0, 0, 0.5, 1]] * 6)
        assert_array_equal(weights.diagonal(), 0)
        optimizer.tell(np.ones(6))


def test_antennae_send_a_beetle_downhill():
    def next_positions(ahead, behind):
        optimizer = BSO([(0, 1)] * 3, population_size=10, rng=0)
        for _ in range(2):
            optimizer.tell(optimizer.ask().sum(axis=1))
        front, back = optimizer.ask().reshape(2, 10, 3)
        optimizer.tell([ahead] * 10 + [behind] * 10)
        return optimizer.ask(), front - back

    (forward, heading), (backward, _) = next_positions(10, 11), next_positions(11, 10)
    along = ((forward - backward) * heading).sum(axis=1)
    assert along.min() >= 0
    assert np.median(along) > 0


def test_the_tent_start_is_mirrored_and_does_not_collapse():
    first = IBSO([(2, 6)] * 4, population_size=2000, max_evals=10_000, rng=0).ask()
    assert_allclose(first[:2000] + first[2000:], 8)
    assert_allclose(np.histogram(first[1000:2000], bins=4, range=(2, 6))[0], 1000, rtol=0.15)


@pytest.mark.parametrize(("pack_sizes", "late_pups"), [((5, 10), 10), ((5, 5), 20)])
def test_hcobso_regroups_late_unless_it_is_the_ablation(pack_sizes, late_pups):
    optimizer = HCOBSO(
        [(0, 1)] * 2, max_evals=3000, population_size=100, pack_sizes=pack_sizes, late=0.5
    )
    optimizer.tell(optimizer.ask().sum(axis=1))
    while optimizer.progress < 0.9:
        points = optimizer.ask()
        assert len(points) == 100 + (20 if optimizer.progress < 0.5 else late_pups) + 1
        optimizer.tell(points.sum(axis=1))


def test_the_hybrid_beats_both_its_parents_in_a_slanted_valley():
    rng = np.random.default_rng(0)
    rotation, optimum = np.linalg.qr(rng.normal(size=(8, 8)))[0], rng.uniform(-3, 3, 8)

    def valley(points):
        return ((points - optimum) @ rotation) ** 2 @ np.logspace(0, 4, 8)

    def error(method):
        settings = {"method": method, "max_evals": 20_000, "vectorized": True}
        return np.median([minimize(valley, [(-5, 5)] * 8, rng=s, **settings).fun for s in range(5)])

    assert error("hcobso") < min(error("icoa"), error("ibso")) / 10
