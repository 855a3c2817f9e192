import numpy as np
import pytest
from bounds import standard_error
from scipy import stats

from evenrank.audit.permutation import Observed, against_random_groups

DRAWS = 2_000
"""The fewest random groups that a p-value or a range rests on."""


@pytest.mark.parametrize("population", [30, 1_000, 20_011])
def test_marked_members_follow_the_hypergeometric_law(population):
    marked = population // 5
    sizes = np.array([3, population // 4, population // 2, population - 4])
    law = stats.hypergeom(population, marked, sizes)
    found = law.ppf(0.04)
    amounts = 1.0 * (np.arange(population) < marked)
    observed = Observed(sizes, found / sizes, -np.ones(4))
    drawn = against_random_groups(amounts, np.ones(population), observed, 0)
    tails = law.cdf(found)
    errors = 2 * standard_error(tails, DRAWS)
    assert (np.abs(drawn.p_values - np.minimum(2 * tails, 1)) < 4 * errors).all()
    # One member, since counts are whole, and over three standard errors of that quantile of the
    # draws, each of which is 0.06 of the law's deviation.
    assert drawn.high * sizes == pytest.approx(law.ppf(0.975), abs=1.01 + 0.2 * law.std().max())


def test_a_ratio_to_a_rival_matches_scipys_permutation_test():
    random = np.random.default_rng(0)
    amounts, bases = random.pareto(2, 400), random.uniform(1, 3, 400)

    def relative(ours, theirs):
        ours, theirs = (amounts[each].sum() / bases[each].sum() for each in (ours, theirs))
        return ours / theirs

    real = min(
        ((r[:100], r[100:]) for r in map(random.permutation, [400] * 30)),
        key=lambda each: relative(*each),
    )
    expected = stats.permutation_test(
        real, lambda *both: relative(*(each.astype(int) for each in both)), n_resamples=4_000, rng=0
    ).pvalue
    observed = Observed(np.array([100]), np.array([relative(*real)]), -np.ones(1), np.array([300]))
    error = 2 * np.hypot(standard_error(expected / 2, DRAWS), standard_error(expected / 2, 4_000))
    found = against_random_groups(amounts, bases, observed, 0).p_values[0]
    assert found == pytest.approx(expected, abs=3 * error)
