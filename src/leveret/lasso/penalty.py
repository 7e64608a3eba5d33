# cython: infer_types=True
"""The penalty Σ l1ⱼ|βⱼ| + ½ Σ l2ⱼβⱼ² on a subset of the features, and its terms in the dual problem."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs

Index = cython.typedef(cython.Py_ssize_t)


@cython.final
@cython.cclass
class Penalty:
    """The strengths `l1` and `l2`, each multiplied by a per-feature factor; β ≥ 0 if `positive`."""

    l1 = cython.declare(cython.double, visibility="public")
    l2 = cython.declare(cython.double, visibility="public")
    _l1_factors: cython.const[cython.double][::1]
    _l2_factors: cython.const[cython.double][::1]
    _norms: cython.const[cython.double][::1]
    _positive: cython.bint

    def __init__(
        self, l1_factors: np.ndarray, l2_factors: np.ndarray, norms: np.ndarray, positive: bool
    ) -> None:
        self._l1_factors, self._l2_factors, self._norms = l1_factors, l2_factors, norms
        self._positive = positive

    def compute_value(
        self, features: cython.const[Index][::1], values: cython.const[cython.double][::1]
    ) -> float:
        total = 0.0
        for i in range(features.shape[0]):
            j, magnitude = features[i], fabs(values[i])
            total += magnitude * (
                self.l1 * self._l1_factors[j] + self.l2 * self._l2_factors[j] * magnitude / 2
            )
        return total

    def compute_dual_terms(
        self,
        features: cython.const[Index][::1],
        products: cython.const[cython.double][::1],
        rounding_error: cython.double,
    ) -> list[tuple[float, float]]:
        """Return (scale, conjugate) pairs: the residuals times `scale` are dual feasible, with that conjugate.

        `products` holds xⱼᵀr for every feature that may violate the KKT conditions. Each is accurate to
        `rounding_error` times the feature's norm.
        """
        scale = 1.0
        total_conjugate = ridge_conjugate = 0.0
        for i in range(features.shape[0]):
            j = features[i]
            correlation = self._get_correlation(products[i]) - rounding_error * self._norms[j]
            l1, l2 = self.l1 * self._l1_factors[j], self.l2 * self._l2_factors[j]
            if correlation > l1:
                conjugate = (correlation - l1) * (correlation - l1) / (2 * l2) if l2 else INFINITY
                total_conjugate += conjugate
                if l1 or not l2:
                    scale = min(scale, l1 / correlation)
                else:
                    ridge_conjugate += conjugate
        scaled = [(scale, scale * scale * ridge_conjugate)]
        return [*scaled, (1.0, total_conjugate)] if scale < 1 and total_conjugate < INFINITY else scaled

    def compute_kkt_violations(
        self,
        features: cython.const[Index][::1],
        products: cython.const[cython.double][::1],
        coefficients: cython.const[cython.double][::1],
    ) -> tuple[np.ndarray, int]:
        """Return the KKT violation of each feature (infinite in the support), and the number of violators."""
        result = np.empty(features.shape[0])
        violations: cython.double[::1] = result
        violator_count: Index = 0
        for i in range(features.shape[0]):
            j = features[i]
            violation = (self._get_correlation(products[i]) - self.l1 * self._l1_factors[j]) / self._norms[j]
            violations[i] = INFINITY if coefficients[j] else violation
            violator_count += violation > 0 and not coefficients[j]
        return result, violator_count

    def compute_strengths(
        self,
        features: cython.const[Index][::1],
        scales: cython.const[cython.double][::1],
        unit: cython.double,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return l1ⱼ and l2ⱼ for the variables βⱼ scalesⱼ / unit, with the objective divided by unit²."""
        l1_array, l2_array = np.empty(features.shape[0]), np.empty(features.shape[0])
        l1: cython.double[::1] = l1_array
        l2: cython.double[::1] = l2_array
        for i in range(features.shape[0]):
            l1[i] = self.l1 * self._l1_factors[features[i]] / (scales[i] * unit)
            l2[i] = self.l2 * self._l2_factors[features[i]] / (scales[i] * scales[i])
        return l1_array, l2_array

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _get_correlation(self, product: cython.double) -> cython.double:
        return product if self._positive else fabs(product)
