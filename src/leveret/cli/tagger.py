"""`leveret tagger`: train a sequence tagger on CoNLL files."""

from pathlib import Path
from typing import Any

import click

from leveret.cli.parameters import (
    DATA_ARGUMENT,
    add_config_options,
    create_click_option,
    get_explicit_options,
)
from leveret.data.bad_rows import BadRows
from leveret.data.config import ReaderConfig
from leveret.io.atomic import check_outputs
from leveret.online.settings import Settings
from leveret.online.tagging.config import TaggerConfig
from leveret.online.tagging.sentences import resolve_sentence_source
from leveret.online.tagging.tagger import Tagger
from leveret.options import get_options
from leveret.reporting.messages import print_warning
from leveret.reporting.progress import Progress

_OPTIONS_SHARED_WITH_TRAIN = ("bits", "loss", "learning_rate", "seed", "skip_bad_rows")


@add_config_options(TaggerConfig)
@click.command()
@DATA_ARGUMENT
@click.option("-o", "--output", required=True, metavar="MODEL", help="Save the tagger to this file.")
@click.option("--quiet", is_flag=True, help="Print only warnings.")
def command(data: tuple[str, ...], output: str, *, quiet: bool, skip_bad_rows: bool, **options: Any) -> None:
    """Train a sequence tagger on CoNLL files.

    Each line of DATA has a word, any feature columns and a tag. A blank line ends a sentence.
    """
    check_outputs([output], data)
    tagger = Tagger(**get_explicit_options(TaggerConfig, options), **get_explicit_options(Settings, options))
    source, bad_rows = resolve_sentence_source(list(map(Path, data))), BadRows()
    with Progress("sentences", quiet=quiet) as progress:
        tagger.run_training(source, progress=progress, bad_rows=bad_rows if skip_bad_rows else None)
        tagger.save(output)
        progress.log_message(f"saved {output}")
    if bad_rows.count:
        print_warning(bad_rows)


command.params += [
    create_click_option(option, visible=True)
    for config_class in (Settings, ReaderConfig)
    for option in get_options(config_class)
    if option.name in _OPTIONS_SHARED_WITH_TRAIN
]
