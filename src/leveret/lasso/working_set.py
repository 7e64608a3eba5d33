"""Selects the features of the next Newton step: screening finds the candidates, and the working set ranks them."""

import numpy as np

from leveret.lasso.column_matrix import inner_product
from leveret.lasso.design_matrix import DesignMatrix
from leveret.lasso.working_set_matrix import WorkingSetMatrix

_MIN_NEW_FEATURES = 50
_ROWS_PER_NEW_FEATURE = 20
_MAX_OVERSIZE = 1.2  # a working set may be this much larger than necessary if that avoids a rebuild


class GradientScreening:
    """Maintains an upper bound on |xⱼᵀr| / factorⱼ as the residuals r change, so most columns are not read."""

    def __init__(self, design: DesignMatrix, l1_factors: np.ndarray) -> None:
        self._design = design
        norms = design.columns.norms
        self._inverse_factors = np.divide(1, l1_factors, out=np.zeros(len(norms)), where=l1_factors > 0)
        self.unpenalized = np.flatnonzero((l1_factors == 0) & (norms > 0))
        self._bounds = np.zeros(len(norms))
        self._residuals = np.zeros(design.columns.row_count)

    def find_candidates(
        self, threshold: float, residuals: np.ndarray, required: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the features that exceed `threshold`, are unpenalized or are `required`, and their xⱼᵀr."""
        change, self._residuals = residuals - self._residuals, residuals
        distance = inner_product(change, change) ** 0.5
        self._bounds[required] = self._bounds[self.unpenalized] = np.inf
        kernel = self._design.columns.screen_columns
        results = self._design.map_columns(
            kernel, residuals, self._bounds, self._inverse_factors, distance, threshold
        )
        if len(results) == 1:
            return results[0]
        features, products = map(np.concatenate, zip(*results, strict=True))
        return features, products


class WorkingSet:
    """The support, plus about as many other features with the largest KKT violations."""

    def __init__(self, design: DesignMatrix, *, fit_intercept: bool, has_fixed_curvature: bool) -> None:
        self._design, self._fit_intercept, self._is_reusable = design, fit_intercept, has_fixed_curvature
        self._matrix: WorkingSetMatrix | None = None

    def select_features(
        self, candidates: np.ndarray, violations: np.ndarray, support_size: int, curvature: np.ndarray
    ) -> WorkingSetMatrix:
        """Return the matrix of the selected features. The previous one is reused if it has all violators."""
        columns = self._design.columns
        new_feature_count = max(_MIN_NEW_FEATURES, columns.row_count // _ROWS_PER_NEW_FEATURE, support_size)
        size = min(support_size + new_feature_count, len(candidates))
        max_size = _MAX_OVERSIZE * size
        if self._is_reusable and self._matrix is not None and self._matrix.column_count <= max_size:
            required = candidates[violations > 0]
            if len(required) <= size and locate_features(required, self._matrix.features)[1].all():
                return self._matrix
        if self._is_reusable and columns.column_count <= max_size:
            candidates = np.flatnonzero(columns.norms)
        elif len(candidates) > size:
            candidates = candidates[np.sort(np.argpartition(violations, -size)[-size:])]
        self._matrix = None  # free it before allocating the next
        self._matrix = WorkingSetMatrix(columns, candidates, curvature, self._fit_intercept)
        self._design.map_features(self._matrix.fill_columns, candidates)
        return self._matrix


def locate_features(features: np.ndarray, sorted_features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of `features` in a non-empty sorted array, and a mask of those that are present."""
    indices = np.minimum(sorted_features.searchsorted(features), len(sorted_features) - 1)
    return indices, sorted_features[indices] == features
