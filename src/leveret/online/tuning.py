"""Hyperparameter search from Python: the function `tune` and its result."""

from typing import NamedTuple, Unpack

from numpy.typing import ArrayLike

from leveret.data.config import ReaderConfig
from leveret.data.schema import ColumnRoles
from leveret.data.source import resolve_source
from leveret.online.base import emit_data_warnings
from leveret.online.keywords import DataLike, TuneOptions
from leveret.online.model import Model
from leveret.online.model_selection.cross_validation import TrialResult
from leveret.online.model_selection.search import Grid, HyperparameterSearch, TuneConfig
from leveret.online.settings import Settings
from leveret.online.training.config import TRAIN_OPTION_CLASSES, TrainConfig
from leveret.online.training.report import TrainingReport
from leveret.options import split_options


class TuneResult(NamedTuple):
    """The result of `tune`.

    Attributes
    ----------
    model : Model
        The best candidate, trained on all of the data.
    standings : list of TrialResult
        The cross-validation result of every candidate, the best first.
    report : TrainingReport
        The report of training `model`.

    Examples
    --------
    >>> import leveret
    >>> result = leveret.tune("examples/houses-train.vw", grid={"l2": [0.0, 1.0]})
    >>> [trial.settings.l2 for trial in result.standings]
    [0.0, 1.0]
    >>> result.model.settings.l2
    0.0
    """

    model: Model
    standings: list[TrialResult]
    report: TrainingReport


def tune(
    data: DataLike,
    label: str | ArrayLike | None = None,
    importance: str | ArrayLike = 1.0,
    *,
    grid: Grid | None = None,
    **options: Unpack[TuneOptions],
) -> TuneResult:
    """Search hyperparameters by cross-validation, and train a model with the best, as `leveret tune` does.

    Parameters
    ----------
    data : data source
        Labeled examples, in any form that `Model.learn` accepts.
    label : str or array-like, optional
        The labels of a table or a matrix, or the name of a table's label column.
    importance : str or array-like, default=1.0
        The importances (sample weights), in the same forms as `label`.
    grid : mapping of str to sequence, optional
        The values to try for some options, in all combinations. By default the search covers learning rates,
        optimizers, crosses and penalties.
    **options
        `metric`, which ranks the candidates; `sample`, the maximum number of examples to compare them on; and
        the options of `Model` and `Model.learn`, except `lbfgs` and `shards`. An option that is set is not
        searched.

    Returns
    -------
    TuneResult

    Examples
    --------
    >>> import leveret
    >>> grid = {"cross": [[], ["device,campaign_id"]]}
    >>> result = leveret.tune("examples/adverts.csv", label="clicked", grid=grid, metric="auc")
    >>> result.model.settings.cross
    ('device,campaign_id',)
    """
    tune_options, reader_options, model_options, column_options, *train_parts = split_options(
        options, TuneConfig, ReaderConfig, Settings, ColumnRoles, *TRAIN_OPTION_CLASSES
    )
    train_options = {name: value for part in train_parts for name, value in part.items()}
    model = Model(**model_options, **column_options)
    config = TrainConfig.from_options(train_options, compute_metrics=options.get("passes") is None)
    search = HyperparameterSearch(model.spec, TuneConfig(**tune_options), grid or {}, config)
    source = resolve_source(
        data, ReaderConfig(**reader_options), targets=model.create_targets(label, importance)
    )
    report = model.run_training(source, config, search=search)
    emit_data_warnings(report, stacklevel=2)
    return TuneResult(model, search.results, report)
