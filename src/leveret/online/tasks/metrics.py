"""The evaluation metrics of each task, accumulated from the results of labeled examples."""

import math
from abc import ABC, abstractmethod
from typing import override

import numpy as np

from leveret.online.config import ModelConfig
from leveret.online.tasks.bandits.off_policy import OffPolicyEstimator
from leveret.reporting.metrics import BaselineMetrics, BinaryMetrics, RegressionMetrics, WeightedMean


class TaskMetrics(ABC):
    @abstractmethod
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        """Add example results; `weights` is a contiguous copy of their importance weights."""

    @abstractmethod
    def compute_metrics(self) -> dict[str, float]: ...

    def compute_baseline(self) -> dict[str, float]:
        """Return the metrics of the best constant prediction, where they are known."""
        return {}


class _MetricsWithBaseline(TaskMetrics):
    def __init__(self, *, is_classification: bool) -> None:
        self._baseline, self._is_classification = BaselineMetrics(), is_classification

    @override
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        self._baseline.add(results["label"], weights, is_classification=self._is_classification)

    @override
    def compute_baseline(self) -> dict[str, float]:
        baseline = self._baseline.result()
        return {name: baseline[name] for name in self.compute_metrics() if name in baseline}


class RegressionTaskMetrics(_MetricsWithBaseline):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(is_classification=False)
        self._metrics = RegressionMetrics()

    @override
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        super().add_results(results, weights)
        self._metrics.add(results["prediction"], results["label"], weights)

    @override
    def compute_metrics(self) -> dict[str, float]:
        return self._metrics.result()


class BinaryTaskMetrics(_MetricsWithBaseline):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(is_classification=True)
        self._metrics = BinaryMetrics(from_logits=config.scorer.loss == "logistic")

    @override
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        super().add_results(results, weights)
        self._metrics.add(results["score"], results["label"] == 1, weights)

    @override
    def compute_metrics(self) -> dict[str, float]:
        return self._metrics.result()


class MulticlassTaskMetrics(_MetricsWithBaseline):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(is_classification=True)
        self._error_rate, self._log_loss = WeightedMean(), WeightedMean()

    @override
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        super().add_results(results, weights)
        self._error_rate.add(results["loss"], weights)
        self._log_loss.add(results["log_loss"], weights)

    @override
    def compute_metrics(self) -> dict[str, float]:
        metrics = {"accuracy": 1 - self._error_rate.value}
        if not math.isnan(self._log_loss.value):
            metrics["log_loss"] = self._log_loss.value
        return metrics


class MeanLossMetrics(TaskMetrics):
    """The mean of the loss that the task reports, under the given name."""

    def __init__(self, name: str) -> None:
        self._name, self._loss = name, WeightedMean()

    @override
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        self._loss.add(results["loss"], weights)

    @override
    def compute_metrics(self) -> dict[str, float]:
        return {self._name: self._loss.value}


class SequenceTaskMetrics(TaskMetrics):
    """Token accuracy. A result's `label` is its number of labeled tokens, and its `loss` the wrong ones."""

    def __init__(self) -> None:
        self._error_rate = WeightedMean()

    @override
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        self._error_rate.add(results["loss"] / results["label"], results["label"])

    @override
    def compute_metrics(self) -> dict[str, float]:
        return {"accuracy": 1 - self._error_rate.value}


class BanditTaskMetrics(TaskMetrics):
    def __init__(self) -> None:
        self._estimator = OffPolicyEstimator()

    @override
    def add_results(self, results: np.ndarray, weights: np.ndarray) -> None:
        self._estimator.add_results(results)

    @override
    def compute_metrics(self) -> dict[str, float]:
        return self._estimator.compute_estimates()
