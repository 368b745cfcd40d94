"""Prints test/fixtures/statistics.json. It needs SciPy, statsmodels and pandas."""

import json

import numpy as np
import pandas as pd
from scipy import integrate, optimize, stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import confint_proportions_2indep


def melded_low(up, down, total):
    """Fay and Lumbard (2021), integrating over the share that goes up."""
    changed = up + down
    if up == 0:
        return -stats.binomtest(changed, total).proportion_ci().high
    ups = stats.beta(up, down + 1)
    above = ups.ppf(0.025) > 0.5
    share = stats.beta(changed, total - changed + 1) if above else stats.beta(changed + 1, total - changed)

    def cdf(x):
        if not above and changed == total:
            return ups.cdf((1 + x) / 2)

        def given(u):
            sign = 2 * ups.ppf(u) - 1
            if sign == 0:
                return float(x >= 0)
            return share.cdf(x / sign) if sign > 0 else share.sf(x / sign)

        return integrate.quad(given, 0, 1, points=[0.005, 0.025, 0.1], limit=200)[0]

    return optimize.brentq(lambda x: cdf(x) - 0.025, -0.999999, 0.999999, xtol=1e-10)


def counted(up, down, total):
    return {
        "counts": [up, down, total],
        "p_value": mcnemar([[total - up - down, up], [down, 0]], exact=True).pvalue,
        "interval": [melded_low(up, down, total), -melded_low(down, up, total)],
    }


def paired(a, b):
    result = stats.ttest_rel(b, a)
    return {"a": [list(a)], "b": [list(b)], "p_value": result.pvalue, "interval": list(result.confidence_interval())}


def seeded(a, b):
    """The variance from the mean squares of each side's two-way analysis of variance."""
    problems = a.shape[1]
    differences = b.mean(0) - a.mean(0)
    variance = noise = doubt = 0
    for side in (each for each in (a, b) if len(each) > 1):
        frame = pd.DataFrame([(run, i, y) for (run, i), y in np.ndenumerate(side)], columns=["run", "problem", "y"])
        squares = anova_lm(ols("y ~ C(run) + C(problem)", frame).fit())["mean_sq"] / side.size
        variance += max(0, squares["C(run)"] - squares["Residual"])
        noise += squares["Residual"]
        doubt += squares["C(run)"] ** 2 / (len(side) - 1)
    over_problems = max(noise, differences.var(ddof=1) / problems)
    variance += over_problems
    doubt += over_problems**2 / (problems - 1)
    freedom = max(1, variance**2 / doubt)
    error = variance**0.5
    return {
        "a": a.tolist(),
        "b": b.tolist(),
        "p_value": 2 * stats.t.sf(abs(differences.mean()) / error, freedom),
        "interval": list(stats.t.interval(0.95, freedom, differences.mean(), error)),
    }


def drop(*counts):
    return {"counts": counts, "interval": list(confint_proportions_2indep(*counts, method="newcomb"))}


random = np.random.default_rng(1)
ease = random.uniform(size=30)
COUNTS = [(0, 0, 50), (5, 0, 20), (6, 0, 20), (0, 7, 7), (3, 4, 7), (12, 4, 200), (40, 61, 1319), (5200, 5000, 50000)]
record = {
    "mcnemar": [counted(*counts) for counts in COUNTS],
    "paired_t": [paired(*random.normal([[0], [0.5]], size=(2, size)).round(2)) for size in (2, 5, 30)],
    "seeds": [
        seeded(1 * (random.uniform(size=(a, 30)) < ease), 1 * (random.uniform(size=(b, 30)) < ease + random.uniform(0, 0.5, (b, 1))))
        for a, b in ((1, 3), (2, 2), (4, 3))
    ],
    "drops": [drop(141, 326, 123, 668), drop(5, 5, 0, 4), drop(1, 9, 6, 8)],
}
print(json.dumps(record))
