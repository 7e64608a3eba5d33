"""Off-policy evaluation: a policy's expected cost, estimated from another policy's log, with 95% intervals.

Let w be the ratio of the two policies' probabilities for the logged action, and c its cost. Then ips (inverse
propensity scoring) is the mean of w·c, snips (self-normalized) is Σ w·c / Σ w, and dr (doubly robust) corrects the
model's own estimate by w times its error.

The terms are heavy-tailed: a few rare ones, which a log may lack, dominate the mean. So each end of an interval
solves (μ - m)² = z²·(s² + |μ - m|·R/n) for μ, where m is the estimate, s its standard error, n the effective sample
size, and R the distance to the most extreme cost observed on that side. That attributes the difference between μ
and m to outcomes at distance R. For costs of 0 and 1 it is close to Wilson's interval.

If the ratios sum to significantly less than the number of decisions, the policy takes actions that the log lacks,
and the interval widens to allow them any observed cost.
"""

import math

import numpy as np

ESTIMATES = ("ips", "snips", "dr")
_Z_95 = 1.959964  # the normal quantile of a two-sided 95% interval


class OffPolicyEstimator:
    """Accumulates sufficient statistics, in constant memory."""

    def __init__(self) -> None:
        # Each decision contributes the vector importance·(1, w, w·(c - offset), dr - offset).
        self._sums = np.zeros(4)
        self._outer_products = np.zeros((4, 4))
        self._cost_offset: float | None = None  # the first cost; subtracting it avoids cancellation
        self._logged_cost_sum = 0.0
        self._min_cost, self._max_cost = math.inf, -math.inf

    def add_results(self, results: np.ndarray) -> None:
        """Add the results of a bandit task for labeled examples."""
        if not len(results):
            return
        importances, ratios, costs = (
            results[name].astype(float) for name in ("importance", "importance_ratio", "label")
        )
        if self._cost_offset is None:
            self._cost_offset = float(costs[0])
        terms = np.stack(
            [np.ones(len(costs)), ratios, ratios * (costs - self._cost_offset), results["score"]]
        )
        terms[3] -= self._cost_offset
        terms *= importances
        self._sums += terms.sum(axis=1)
        self._outer_products += np.einsum("in,jn->ij", terms, terms)
        self._logged_cost_sum += float((importances * costs).sum())
        self._min_cost, self._max_cost = min(self._min_cost, costs.min()), max(self._max_cost, costs.max())

    def compute_estimates(self) -> dict[str, float]:
        """Return the log's mean cost, each estimate with its interval, and the effective sample size."""
        importance_sum, ratio_sum, weighted_cost_sum, dr_sum = self._sums.tolist()
        if not importance_sum:
            return {}
        offset = self._cost_offset or 0.0
        ips = (weighted_cost_sum + offset * ratio_sum) / importance_sum
        centered_dr = dr_sum / importance_sum
        centered_snips = weighted_cost_sum / ratio_sum if ratio_sum else math.nan
        snips, dr = centered_snips + offset, centered_dr + offset
        mean_ratio = ratio_sum / importance_sum
        effective_size = ratio_sum**2 / self._outer_products[1, 1] if ratio_sum else 0.0
        unsupported_mass = max(
            0.0, 1 - mean_ratio - _Z_95 * math.sqrt(self._compute_variance(-mean_ratio, 1, 0, 0))
        )
        # Each estimate, its variance, and the cost that it implicitly assigns to outcomes that the log lacks.
        estimates = {
            "ips": (ips, self._compute_variance(-ips, offset, 1, 0), 0.0),
            "snips": (
                snips,
                self._compute_variance(0, -centered_snips, 1, 0) / (mean_ratio or math.nan) ** 2,
                snips,
            ),
            "dr": (dr, self._compute_variance(-centered_dr, 0, 0, 1), dr),
        }
        metrics = {"logged_cost": self._logged_cost_sum / importance_sum}
        for name, (estimate, variance, baseline) in estimates.items():
            lower_margin, upper_margin = (
                _compute_margin(variance, distance / max(effective_size, 1)) + distance * unsupported_mass
                for distance in (max(baseline - self._min_cost, 0.0), max(self._max_cost - baseline, 0.0))
            )
            if self._min_cost == self._max_cost:  # the range of other costs is unknown
                lower_margin = upper_margin = math.nan
            low = estimate - min(lower_margin, max(estimate - self._min_cost, 0.0))
            high = estimate + min(upper_margin, max(self._max_cost - estimate, 0.0))
            metrics |= {name: estimate, f"{name}_low": low, f"{name}_high": high}
        metrics["effective_sample_size"] = effective_size
        return {name: float(value) for name, value in metrics.items()}

    def _compute_variance(self, *coefficients: float) -> float:
        """Return the variance of the mean of a zero-mean linear combination of the vector's components."""
        vector = np.array(coefficients)
        variance: float = max(float(vector @ self._outer_products @ vector), 0.0) / self._sums[0] ** 2
        return variance


def _compute_margin(variance: float, max_influence: float) -> float:
    """Solve the interval's equation for |μ - m|. `max_influence` is R/n, the effect of one extreme term on the mean."""
    shift = _Z_95**2 * max_influence / 2
    return shift + math.sqrt(shift**2 + _Z_95**2 * variance)


def convert_costs_to_rewards(metrics: dict[str, float]) -> dict[str, float]:
    """Negate the estimates for a log of rewards, which are learned as negative costs."""
    rewards = {"logged_reward" if name == "logged_cost" else name: value for name, value in metrics.items()}
    rewards["logged_reward"] = 0.0 - metrics["logged_cost"]  # subtraction avoids a negative zero
    for name in ESTIMATES:
        rewards[name] = 0.0 - metrics[name]
        rewards[f"{name}_low"] = 0.0 - metrics[f"{name}_high"]
        rewards[f"{name}_high"] = 0.0 - metrics[f"{name}_low"]
    return rewards
