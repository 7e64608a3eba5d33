# cython: infer_types=True
"""Converts between logged costs and the targets that the scorer learns.

With standardization, the highest cost so far maps to 0 and the lowest to -1, unless they are outliers. One learning
rate and one sharpness then suit any unit, and an untried action scores no better than a failure. With logistic
loss, the target -1 is the lowest cost, 1 the highest, and a value between them a mixture of the two.
"""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.vector_math import sigmoid
from cython.cimports.libc.math import sqrt

from leveret.online.config import ModelConfig

if TYPE_CHECKING:
    from cython.cimports.leveret.online.tasks.bandits.cost_scaler import CostStats

_MAX_UNIT_STDS = cython.declare(cython.double, 6)


@cython.final
@cython.cclass
class CostScaler:
    def __init__(self, config: ModelConfig, arrays: dict[str, np.ndarray]) -> None:
        self.is_logistic = config.scorer.loss == "logistic"
        self.is_standardized = config.bandit.standardize_costs and not self.is_logistic
        self.min_cost, self.max_cost = config.bandit.lowest_cost, config.bandit.highest_cost
        arrays["costs_seen"] = np.zeros(cython.sizeof(CostStats) // 8)
        view: cython.double[::1] = arrays["costs_seen"]
        self.stats = cython.cast(cython.pointer[CostStats], cython.address(view[0]))

    def observe_cost(self, cost: cython.double, weight: cython.double, scorer: Scorer) -> cython.void:
        """Also clips predictions to the observed costs, so that overshooting an extreme cost is not an error."""
        if not self.is_standardized:
            return
        stats = self.stats
        stats.min_cost = min(stats.min_cost, cost) if stats.weight else cost
        stats.max_cost = max(stats.max_cost, cost) if stats.weight else cost
        stats.weight += weight
        fraction = weight / stats.weight
        deviation = cost - stats.mean
        stats.mean += fraction * deviation
        stats.variance = (1 - fraction) * (stats.variance + fraction * deviation * deviation)
        std = sqrt(stats.variance)
        stats.origin = min(stats.max_cost, stats.mean + std)
        stats.unit = min(stats.max_cost - stats.min_cost, _MAX_UNIT_STDS * std)
        scorer.prediction_range[0] = self.to_target(stats.min_cost)
        scorer.prediction_range[1] = self.to_target(stats.max_cost)

    def to_target(self, cost: cython.float) -> cython.float:
        if self.is_logistic:
            return 2 * (cost - self.min_cost) / (self.max_cost - self.min_cost) - 1
        if not self.is_standardized:
            return cost
        return (cost - self.stats.origin) / self.stats.unit if self.stats.unit else 0

    def to_cost(self, prediction: cython.float) -> cython.float:
        if self.is_logistic:
            return self.min_cost + (self.max_cost - self.min_cost) * sigmoid(prediction)
        return self.stats.origin + prediction * self.stats.unit if self.is_standardized else prediction
