"""Creates the scorer that a configuration asks for, with its loss, optimizers and weight tables."""

import math
from collections.abc import Callable

from leveret.errors import SettingsError
from leveret.online.config import ModelConfig, OptimizerConfig
from leveret.online.losses import create_loss
from leveret.online.optimizers.adagrad import NormalizedAdaGrad
from leveret.online.optimizers.coin_betting import CoinBetting
from leveret.online.optimizers.ftrl import FTRLProximal
from leveret.online.optimizers.hidden_layer import HiddenLayerOptimizer
from leveret.online.optimizers.optimizer import Optimizer
from leveret.online.scorers.factorization import FactorizationScorer
from leveret.online.scorers.linear import LinearScorer
from leveret.online.scorers.network import NetworkScorer, compute_top_bias_input
from leveret.online.scorers.scorer import PredictionRange, Scorer
from leveret.online.weights.shape import TableShape

type OptimizerFactory = Callable[[TableShape, OptimizerConfig], Optimizer]

# By the value of the `rule` option.
OPTIMIZERS: dict[str, OptimizerFactory] = {
    "gradient": NormalizedAdaGrad,
    "ftrl": FTRLProximal,
    "coin": CoinBetting,
}
MAX_WEIGHTS_PER_FEATURE = 2**20
_NORMAL_BOUNDS = {"uniform": 0.0, "normal": math.inf, "truncated-normal": 2.0}
_MAX_LOG_SCALE_SCORE = 50.0


def create_scorer(
    config: ModelConfig, output_count: int, optimizer_factory: OptimizerFactory | None = None
) -> Scorer:
    """`optimizer_factory` replaces every optimizer, for a scorer that only predicts or only sums gradients."""
    create_output_optimizer = optimizer_factory or OPTIMIZERS[config.optimizer.name]
    create_hidden_optimizer = optimizer_factory or HiddenLayerOptimizer
    loss, prediction_range = (
        create_loss(config.scorer.loss, config.scorer.quantile),
        _get_prediction_range(config),
    )
    shape = _validate_shape(_get_feature_shape(config, output_count))
    if config.scorer.hidden:
        hidden_shape, top_shape = _get_network_shapes(config, shape)
        hidden_config, top_config = _get_network_optimizer_configs(config)
        direct_shape = shape._replace(init_scale=0.0, intercept=0.0)
        return NetworkScorer(
            config.scorer,
            create_hidden_optimizer(hidden_shape, hidden_config),
            create_output_optimizer(top_shape, top_config),
            create_output_optimizer(direct_shape, config.optimizer) if config.scorer.direct else None,
            loss,
            prediction_range,
        )
    rank = config.features.max_rank
    if not rank:
        return LinearScorer(create_output_optimizer(shape, config.optimizer), loss, prediction_range)
    factor_shape = _get_factor_shape(config, output_count * rank)
    factor_config = config.optimizer._replace(
        l1=0.0,
        l2=config.scorer.factor_l2,
        learning_rate=min(0.45 * config.optimizer.learning_rate, 0.25),
    )
    return FactorizationScorer(
        create_output_optimizer(shape, config.optimizer),
        create_hidden_optimizer(factor_shape, factor_config),
        rank,
        loss,
        prediction_range,
    )


def _validate_shape(shape: TableShape) -> TableShape:
    if shape.output_count > MAX_WEIGHTS_PER_FEATURE:
        raise SettingsError(
            f"each feature would have {shape.output_count:,} weights, and the limit is "
            f"{MAX_WEIGHTS_PER_FEATURE:,}; use fewer `classes`, or lower `hidden` or `rank`"
        )
    return shape


def _get_feature_shape(config: ModelConfig, output_count: int) -> TableShape:
    weights, scorer = config.weights, config.scorer
    weight_count = output_count * (scorer.hidden + 1 if scorer.network_per_output else 1)
    return TableShape(
        weights.bits,
        output_count,
        slot_width=1 << (weight_count - 1).bit_length() if weights.classes_share_bits else 1,
        init_center=weights.initial_weight,
        init_scale=float(weights.random_weights),
        normal_bound=_NORMAL_BOUNDS[weights.weight_draw],
        seed=config.seed,
        intercept=weights.initial_intercept / config.task.label_scale,
        is_sparse=weights.is_sparse,
        has_own_intercept=not weights.penalize_intercept,
    )


def _get_network_shapes(config: ModelConfig, feature_shape: TableShape) -> tuple[TableShape, TableShape]:
    """Return the shapes of the hidden layer and of the top layer."""
    hidden, output_count = config.scorer.hidden, feature_shape.output_count
    unit_count = hidden * (output_count if config.scorer.network_per_output else 1)
    return (
        _validate_shape(feature_shape._replace(output_count=max(unit_count, 2), init_scale=9.0)),
        TableShape(
            hidden.bit_length(),
            output_count,
            intercept=feature_shape.intercept / compute_top_bias_input(hidden),
        ),
    )


def _get_network_optimizer_configs(config: ModelConfig) -> tuple[OptimizerConfig, OptimizerConfig]:
    """The multipliers are empirical. A hidden layer saturates at the high rates that linear models tolerate."""
    optimizer, rate = config.optimizer, config.optimizer.learning_rate
    hidden_power_t = optimizer.power_t
    if not optimizer.adaptive:
        # Small steps that decay slowly keep enough noise to leave poor local minima.
        hidden_rate, top_rate, hidden_power_t = min(rate, 0.03), 4 * rate, optimizer.power_t / 4
    elif config.scorer.activation == "tanh":
        hidden_rate, top_rate = min(1.5 * rate, 2), 0.65 * rate
    else:
        hidden_rate, top_rate = min(rate, 2), 1.2 * rate
    top_rate /= config.scorer.hidden**0.5
    return (
        optimizer._replace(learning_rate=hidden_rate, power_t=hidden_power_t),
        optimizer._replace(normalized=not optimizer.adaptive, learning_rate=top_rate, l1=0.0, l2=0.0),
    )


def _get_factor_shape(config: ModelConfig, factor_count: int) -> TableShape:
    """Factors start small and nearly equal, so they diverge only where the data supports it."""
    return _validate_shape(
        TableShape(
            config.weights.bits,
            max(factor_count, 2),
            init_center=0.25,
            init_scale=0.1,
            seed=config.seed,
            is_sparse=config.weights.is_sparse,
        )
    )


def _get_prediction_range(config: ModelConfig) -> PredictionRange:
    scorer, task = config.scorer, config.task
    bound = 0.0 if scorer.clip_to_labels else math.inf
    if scorer.loss in ("logistic", "poisson") and task.reduction != "softmax":
        bound = _MAX_LOG_SCALE_SCORE

    def standardize_limit(limit: float | None, default: float) -> float:
        return default if limit is None else (limit - task.label_center) / task.label_scale

    lower, upper = (
        standardize_limit(scorer.min_prediction, -bound),
        standardize_limit(scorer.max_prediction, bound),
    )
    return PredictionRange(
        min(lower, upper),
        upper if scorer.max_prediction is not None else max(lower, upper),
        extend_lower=scorer.clip_to_labels and scorer.min_prediction is None,
        extend_upper=scorer.clip_to_labels and scorer.max_prediction is None,
    )
