"""`leveret export`."""

import warnings
from typing import TYPE_CHECKING, cast

import click

from leveret.errors import ModelError
from leveret.io.atomic import check_outputs
from leveret.loading import load_with_kind
from leveret.reporting.messages import print_warning

if TYPE_CHECKING:
    from leveret.online.base import BaseModel
    from leveret.online.tagging.tagger import Tagger


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
@click.option("--vw", is_flag=True, help="Write Vowpal Wabbit's format instead of Leveret's.")
def command(*, model_path: str, output: str, vw: bool) -> None:
    """Write a smaller copy of a model, or one for Vowpal Wabbit.

    MODEL is an online model, Leveret's or Vowpal Wabbit's, or a tagger. The copy omits the optimizer state,
    which only further training needs.
    """
    check_outputs([output], [model_path])
    model, kind = load_with_kind(model_path)
    if vw and kind.name != "online":
        raise ModelError(f"{model_path}: is {kind.description}; `vw` requires an online model")
    if kind.name not in ("online", "tagger"):
        raise ModelError(
            f"{model_path}: is {kind.description}; only online models and taggers can be exported"
        )
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        if vw:
            cast("BaseModel", model).export_vw(output)
        else:
            cast("BaseModel | Tagger", model).save(output, resumable=False)
    for warning in caught_warnings:
        print_warning(warning.message)
