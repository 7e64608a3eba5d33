# cython: infer_types=True
"""Sums the results of a batch in one loop."""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.leveret.online.tasks.results import STATUS_UNLABELED, ExampleResult
from cython.cimports.libc.math import INFINITY, NAN, isnan
from cython.cimports.libc.stdint import uint8_t, uint32_t

from leveret.online.tasks.batch_result import RESULT_DTYPE, ExampleStatus


class ResultSums(NamedTuple):
    row_count: int  # rows consumed, of any status
    example_count: int
    weight: float  # the sum of their importances
    feature_count: int
    # Importance-weighted sums over the labeled examples:
    labeled_weight: float
    loss_sum: float
    label_sum: float
    distinct_labels: tuple[float, ...]  # at most the first three


def sum_results(
    results: np.ndarray,
    *statuses: ExampleStatus,
    max_examples: cython.double = INFINITY,
    max_weight: cython.double = INFINITY,
) -> ResultSums:
    """Sum the results that have one of `statuses`, up to and including the one that reaches a limit."""
    content: cython.const[uint8_t][::1] = np.ascontiguousarray(results, RESULT_DTYPE).view(np.uint8)
    result_count: cython.Py_ssize_t = len(results)
    status_mask: uint32_t = sum([1 << status for status in statuses])
    row_count: cython.Py_ssize_t = 0
    example_count: cython.Py_ssize_t = 0
    feature_count: cython.Py_ssize_t = 0
    weight = labeled_weight = loss_sum = label_sum = 0.0
    first: cython.float = NAN
    second: cython.float = NAN
    third: cython.float = NAN
    while row_count < result_count:
        result = cython.cast(cython.pointer[ExampleResult], cython.address(content[0])) + row_count
        row_count += 1
        if not status_mask >> result.status & 1:
            continue
        importance: cython.double = result.importance
        example_count += 1
        weight += importance
        feature_count += result.feature_count
        if result.status != STATUS_UNLABELED:
            labeled_weight += importance
            loss_sum += importance * result.loss
            label_sum += importance * result.label
            label: cython.double = result.label
            if isnan(third) and (label - first) * (label - second) != 0:  # one predictable branch
                third, second, first = second, first, result.label
        if example_count >= max_examples or weight >= max_weight:
            break
    distinct_labels = tuple([label for label in (first, second, third) if not isnan(label)])
    return ResultSums(
        row_count, example_count, weight, feature_count, labeled_weight, loss_sum, label_sum, distinct_labels
    )
