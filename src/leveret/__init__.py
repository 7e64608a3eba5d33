"""Large-scale sparse machine learning."""

from importlib import import_module
from typing import TYPE_CHECKING

from leveret import _cpu
from leveret.errors import (
    ClusterError,
    DataError,
    DivergedError,
    EmptyDatasetError,
    LeveretError,
    ModelError,
    NotFittedError,
    SettingsError,
)

if TYPE_CHECKING:
    from leveret.estimators.classifier import Classifier
    from leveret.estimators.lasso import (
        ElasticNet,
        ElasticNetCV,
        Lasso,
        LassoCV,
        SparseLogisticRegression,
        SparseLogisticRegressionCV,
    )
    from leveret.estimators.regressor import Regressor
    from leveret.estimators.topics import TopicModel
    from leveret.lasso.cross_validation import ValidationCurve
    from leveret.lasso.functions import (
        RegularizationPath,
        alpha_max,
        lasso_path,
        shotgun_lasso,
        shotgun_logreg,
    )
    from leveret.lasso.model import LassoModel
    from leveret.loading import load
    from leveret.online.active.learner import ActiveLearner, Simulation
    from leveret.online.bandits.policy import Choice, Policy
    from leveret.online.model import Model
    from leveret.online.model_selection.cross_validation import TrialResult
    from leveret.online.settings import Settings
    from leveret.online.tagging.tagger import Tagger
    from leveret.online.training.report import LossAccumulator, PassMetrics, TrainingReport
    from leveret.online.tuning import TuneResult, tune
    from leveret.reporting.explanation import (
        Explanation,
        FeatureContribution,
        FeatureEffect,
        RowContributions,
    )
    from leveret.topics.model import Topics

    __version__: str

_cpu.check_cpu_support()

__all__ = [
    "ActiveLearner",
    "Choice",
    "Classifier",
    "ClusterError",
    "DataError",
    "DivergedError",
    "ElasticNet",
    "ElasticNetCV",
    "EmptyDatasetError",
    "Explanation",
    "FeatureContribution",
    "FeatureEffect",
    "Lasso",
    "LassoCV",
    "LassoModel",
    "LeveretError",
    "LossAccumulator",
    "Model",
    "ModelError",
    "NotFittedError",
    "PassMetrics",
    "Policy",
    "Regressor",
    "RegularizationPath",
    "RowContributions",
    "Settings",
    "SettingsError",
    "Simulation",
    "SparseLogisticRegression",
    "SparseLogisticRegressionCV",
    "Tagger",
    "TopicModel",
    "Topics",
    "TrainingReport",
    "TrialResult",
    "TuneResult",
    "ValidationCurve",
    "alpha_max",
    "lasso_path",
    "load",
    "shotgun_lasso",
    "shotgun_logreg",
    "tune",
]

# Imported on first use, so that a command loads only the libraries that it needs.
_MODULE_BY_NAME = {
    "Classifier": "leveret.estimators.classifier",
    "ElasticNet": "leveret.estimators.lasso",
    "ElasticNetCV": "leveret.estimators.lasso",
    "Lasso": "leveret.estimators.lasso",
    "LassoCV": "leveret.estimators.lasso",
    "SparseLogisticRegression": "leveret.estimators.lasso",
    "SparseLogisticRegressionCV": "leveret.estimators.lasso",
    "Regressor": "leveret.estimators.regressor",
    "TopicModel": "leveret.estimators.topics",
    "ValidationCurve": "leveret.lasso.cross_validation",
    "RegularizationPath": "leveret.lasso.functions",
    "alpha_max": "leveret.lasso.functions",
    "lasso_path": "leveret.lasso.functions",
    "shotgun_lasso": "leveret.lasso.functions",
    "shotgun_logreg": "leveret.lasso.functions",
    "LassoModel": "leveret.lasso.model",
    "load": "leveret.loading",
    "ActiveLearner": "leveret.online.active.learner",
    "Simulation": "leveret.online.active.learner",
    "Choice": "leveret.online.bandits.policy",
    "Policy": "leveret.online.bandits.policy",
    "Model": "leveret.online.model",
    "TrialResult": "leveret.online.model_selection.cross_validation",
    "Settings": "leveret.online.settings",
    "Tagger": "leveret.online.tagging.tagger",
    "LossAccumulator": "leveret.online.training.report",
    "PassMetrics": "leveret.online.training.report",
    "TrainingReport": "leveret.online.training.report",
    "TuneResult": "leveret.online.tuning",
    "tune": "leveret.online.tuning",
    "Explanation": "leveret.reporting.explanation",
    "FeatureContribution": "leveret.reporting.explanation",
    "FeatureEffect": "leveret.reporting.explanation",
    "RowContributions": "leveret.reporting.explanation",
    "Topics": "leveret.topics.model",
}

if not TYPE_CHECKING:  # a type checker that saw this function would accept any misspelled name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("leveret")
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'leveret' has no attribute {name!r}")
        return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
