"""`leveret predict`."""

from typing import TYPE_CHECKING, Any, cast

import click

from leveret.cli.parameters import DATA_ARGUMENT, add_config_options, get_explicit_options
from leveret.data.bad_rows import BadRows
from leveret.data.config import ReaderConfig
from leveret.data.source import resolve_source
from leveret.errors import ModelError
from leveret.io.atomic import atomic_write, check_outputs
from leveret.loading import load_with_kind
from leveret.parallel.config import ExecutorConfig
from leveret.protocols import SupportsPredict, SupportsProbabilities
from leveret.reporting.messages import print_warning

if TYPE_CHECKING:
    from leveret.online.base import BaseModel


@add_config_options(ReaderConfig, ExecutorConfig, visible=True)
@click.command()
@click.argument("model_path", metavar="MODEL")
@DATA_ARGUMENT
@click.option(
    "-o", "--output", default="-", metavar="FILE", help="Write to this file instead of standard output."
)
@click.option("--tags", is_flag=True, help="Append each example's tag to its prediction.")
@click.option("--probabilities", is_flag=True, help="Print the probability of every class.")
def command(
    *, model_path: str, data: tuple[str, ...], output: str, tags: bool, probabilities: bool, **options: Any
) -> None:
    """Print a line for each example: the value, the probability of the positive class, or the class."""
    reader_config = ReaderConfig(**get_explicit_options(ReaderConfig, options))
    executor_config = ExecutorConfig(**get_explicit_options(ExecutorConfig, options))
    check_outputs([output, reader_config.cache], [model_path, *data])
    model, kind = load_with_kind(model_path, only_predicts=True)
    if not isinstance(model, SupportsPredict):
        hint = "; use `leveret topics infer`" if kind.name == "topics" else ""
        raise ModelError(f"{model_path}: is {kind.description}, which predicts no labels{hint}")

    source = resolve_source(data, reader_config, strings="paths", detect_tables=kind.name != "tagger")
    bad_rows = BadRows()
    if kind.name == "online":
        online_model = cast("BaseModel", model)
        if probabilities:
            online_model = online_model.replace(prediction="probabilities")
        chunks = online_model.iter_prediction_text(
            source, bad_rows, tags=tags, executor_config=executor_config
        )
    elif probabilities and not (isinstance(model, SupportsProbabilities) and model.has_probabilities):
        raise ModelError(
            f"{model_path}: is {kind.description} that gives no probabilities; omit `probabilities`"
        )
    elif executor_config.is_remote:
        raise ModelError(
            f"{model_path}: is {kind.description}; `workers` and `cluster` require an online model"
        )
    else:
        chunks = model.iter_prediction_text(source, bad_rows, tags=tags)

    with atomic_write(output, durable=False) as stream:
        for chunk in chunks:
            stream.write(chunk)
    if bad_rows.count:
        print_warning(bad_rows)
