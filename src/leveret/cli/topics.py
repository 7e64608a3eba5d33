"""`leveret topics`."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

import click
import numpy as np

from leveret.cli.parameters import add_config_options, get_explicit_options
from leveret.data.streams import InputStream
from leveret.errors import DataError, SettingsError
from leveret.io.atomic import atomic_write, check_outputs
from leveret.parallel.config import ExecutorConfig
from leveret.parallel.executor import ThreadExecutor
from leveret.reporting.formatting import escape_unprintable
from leveret.reporting.messages import print_warning
from leveret.reporting.progress import Progress
from leveret.topics.corpus import Corpus, DocumentChunk
from leveret.topics.kernels.formatting import format_rows
from leveret.topics.model import Topics, align_chunks, iter_proportions, load_topics
from leveret.topics.readers import CorpusReaderConfig, read_corpus, read_word_list
from leveret.topics.report import describe_topics, format_summary, write_html
from leveret.topics.settings import TopicSettings, WordLimits
from leveret.topics.stop_words import ENGLISH_STOP_WORDS
from leveret.topics.training import Checkpoints, train_topics

_MORE_OPTIONS = "More options: leveret help topics, for priors, vocabulary filters, the variational method"
_CORPUS_ARGUMENT = click.argument("paths", metavar="CORPUS...", nargs=-1, required=True)
_MODEL_ARGUMENT = click.argument("model_path", metavar="MODEL")
_WORDS_OPTION = click.option(
    "--words",
    "word_count",
    default=10,
    type=click.IntRange(1),
    show_default=True,
    help="Words to print per topic.",
)
_HTML_OPTION = click.option(
    "--html", "html_path", metavar="FILE", help="Write a page to browse topics, words and typical documents."
)
_JSON_OPTION = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_QUIET_OPTION = click.option("--quiet", is_flag=True, help="Print no progress.")
_STOP_WORDS_OPTION = click.option(
    "--stop-words",
    "stop_word_lists",
    multiple=True,
    metavar="english|none|FILE",
    help="Words to exclude; may be repeated.  [default: english; none for word ids]",
)


@click.group()
def command() -> None:
    """Find the topics of a collection of documents.

    A CORPUS is a file with one document per line, a directory of text files, a table with a text column, or
    word counts as UCI, LDA-C, Matrix Market, svmlight or Vowpal Wabbit text. - is standard input.
    """


@add_config_options(TopicSettings, WordLimits, CorpusReaderConfig, Checkpoints, ExecutorConfig)
@command.command("train", epilog=f"{_MORE_OPTIONS}, and checkpoints. For workers: leveret help clusters")
@_CORPUS_ARGUMENT
@click.option("-k", "--topics", default=TopicSettings.topics, show_default=True, help="The number of topics.")
@click.option("-o", "--output", metavar="MODEL", help="Save the model to this file.")
@_HTML_OPTION
@_WORDS_OPTION
@_QUIET_OPTION
@_STOP_WORDS_OPTION
def train_model(
    *,
    paths: Sequence[str],
    output: str | None,
    html_path: str | None,
    word_count: int,
    quiet: bool,
    **options: Any,
) -> None:
    """Learn topics from CORPUS, and print their top words."""
    settings = TopicSettings(**get_explicit_options(TopicSettings, options))
    checkpoints = Checkpoints(**get_explicit_options(Checkpoints, options))
    executor_config = ExecutorConfig(**get_explicit_options(ExecutorConfig, options))
    check_outputs([output, html_path, checkpoints.checkpoint], _list_input_paths(paths, options))
    with Progress("documents", quiet=quiet) as progress:
        corpus, threads = _load_corpus(paths, options, progress, with_captions=html_path is not None)
        model = train_topics(corpus, settings, threads, progress, checkpoints, executor_config)
    if output:
        model.save(output)
    if html_path:
        write_html(html_path, model, _format_source_name(paths), corpus, threads)
    click.echo(_format_topics(model, word_count), err="-" in (output, html_path))
    progress.log_message(format_summary(model))


@add_config_options(TopicSettings, WordLimits, CorpusReaderConfig)
@command.command("compare", epilog=_MORE_OPTIONS)
@_CORPUS_ARGUMENT
@click.option(
    "-k",
    "--topics",
    "topic_counts",
    default="10,20,50,100",
    show_default=True,
    help="The topic counts to compare.",
)
@_JSON_OPTION
@_QUIET_OPTION
@_STOP_WORDS_OPTION
def compare_topic_counts(
    *, paths: Sequence[str], topic_counts: str, as_json: bool, quiet: bool, **options: Any
) -> None:
    """Score several numbers of topics, on the same held-out documents."""
    counts = topic_counts.split(",")
    if not all(count.strip().isdecimal() for count in counts):
        raise SettingsError(
            f"--topics must be comma-separated integers such as 10,20,50, got {topic_counts!r}"
        )
    candidates = [
        TopicSettings(int(count), **get_explicit_options(TopicSettings, options)) for count in counts
    ]
    results: list[dict[str, Any]] = []
    with Progress("documents", quiet=quiet) as progress:
        corpus, threads = _load_corpus(paths, options, progress)
        for settings in candidates:
            start_time = time.monotonic()
            stats = train_topics(corpus, settings, threads, progress).stats
            results.append(
                {
                    "topics": settings.topics,
                    "perplexity": stats.perplexity,
                    "coherence": stats.coherence,
                    "passes": stats.pass_count,
                    "seconds": time.monotonic() - start_time,
                }
            )
    if as_json:
        click.echo(json.dumps(results, indent=2))
        return
    click.echo("topics  perplexity  coherence  passes  seconds")
    for result in results:
        perplexity = "-" if result["perplexity"] is None else f"{result['perplexity']:.1f}"
        click.echo(
            "{topics:6}  {0:>10}  {coherence:9.3f}  {passes:6}  {seconds:7.1f}".format(perplexity, **result)
        )


@add_config_options(CorpusReaderConfig)
@command.command("show")
@_MODEL_ARGUMENT
@click.argument("paths", metavar="[CORPUS]...", nargs=-1)
@_HTML_OPTION
@_WORDS_OPTION
@_JSON_OPTION
def show_model(
    *,
    model_path: str,
    paths: Sequence[str],
    html_path: str | None,
    word_count: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Print a model's topics. The page of --html takes its typical documents from CORPUS."""
    reader_options = get_explicit_options(CorpusReaderConfig, options)
    if (paths and not html_path) or (reader_options and not paths):
        raise SettingsError(
            "CORPUS and its options are used only for the HTML page; pass both CORPUS and --html FILE"
        )
    reader_config = CorpusReaderConfig(**reader_options)
    check_outputs([html_path], [model_path, *_list_input_paths(paths, options)])
    model = load_topics(model_path)
    if html_path:
        chunks = read_corpus(paths, reader_config, with_captions=True)
        source_name = _format_source_name(paths or [model_path])
        write_html(html_path, model, source_name, chunks, ThreadExecutor(reader_config.threads))
    if as_json:
        content = {
            "documents": model.stats.document_count,
            "passes": model.stats.pass_count,
            "perplexity": model.stats.perplexity,
            "coherence": model.stats.coherence,
            "topics": describe_topics(model, word_count),
        }
        click.echo(json.dumps(content, indent=2, ensure_ascii=False))
    else:
        click.echo(_format_topics(model, word_count), err=html_path == "-")
        click.echo(format_summary(model), err=True)


@add_config_options(CorpusReaderConfig)
@command.command("infer")
@_MODEL_ARGUMENT
@_CORPUS_ARGUMENT
@click.option(
    "-o", "--output", default="-", metavar="FILE", help="Write to this file instead of standard output."
)
@click.option(
    "--top",
    "top_count",
    type=click.IntRange(1),
    help="Print only this many of the largest, as topic:proportion.",
)
@click.option(
    "--captions",
    "with_captions",
    is_flag=True,
    help="Add a tab and each document's file name, first words or tag.",
)
@_QUIET_OPTION
def infer_topics(
    *,
    model_path: str,
    paths: Sequence[str],
    output: str,
    top_count: int | None,
    with_captions: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Print each document's topic proportions, one line per document."""
    reader_config = CorpusReaderConfig(**get_explicit_options(CorpusReaderConfig, options))
    check_outputs([output], [model_path, *_list_input_paths(paths, options)])
    model, threads = load_topics(model_path), ThreadExecutor(reader_config.threads)
    document_count, token_count, known_count = 0, 0.0, 0.0

    def iter_chunks() -> Iterator[DocumentChunk]:
        nonlocal token_count
        for chunk in read_corpus(paths, reader_config, with_captions=with_captions):
            token_count += chunk.documents.counts.sum(dtype=float)
            yield chunk

    with atomic_write(output, durable=False) as stream, Progress("documents", quiet=quiet) as progress:
        progress.start("inferring")
        for chunk in align_chunks(model, iter_chunks()):
            known_count += chunk.documents.counts.sum(dtype=float)
            suffixes = [f"\t{caption}" for caption in chunk.captions]
            for proportions in iter_proportions(model, chunk.documents, threads):
                stream.write(_format_proportions(proportions, top_count, suffixes[: len(proportions)]))
                del suffixes[: len(proportions)]
                document_count += len(proportions)
                progress.update(document_count)
        if not document_count:
            raise DataError("the corpus has no documents", _format_source_name(paths))
    if token_count and not known_count:
        print_warning("no word is in the model's vocabulary; check --vocabulary and --format")
    progress.log_message(
        f"{document_count:,} documents; "
        f"skipped {token_count - known_count:,.0f} of {token_count:,.0f} tokens as not in the model"
    )


def _format_topics(model: Topics, word_count: int) -> str:
    lines = ["topic   share  coherence  words"]
    for topic in describe_topics(model, word_count):
        coherence = "" if topic["coherence"] is None else f"{topic['coherence']:.2f}"
        words = " ".join(escape_unprintable(str(word)) for word in topic["words"])
        lines.append(f"{topic['topic']:5}  {topic['share']:6.1%}  {coherence:>9}  {words}")
    return "\n".join(lines)


def _format_proportions(proportions: np.ndarray, top_count: int | None, suffixes: list[str]) -> bytes:
    if top_count is None:
        return format_rows(proportions, suffixes=suffixes)
    top_topics = np.argsort(-proportions, 1, kind="stable")[:, :top_count]
    rows = zip(top_topics.tolist(), np.take_along_axis(proportions, top_topics, 1).tolist(), strict=True)
    lines = [" ".join(map("{}:{:.6g}".format, topics, values, strict=True)) for topics, values in rows]
    return format_rows(proportions[:, :0], lines, suffixes)


def _load_corpus(
    paths: Sequence[str], options: dict[str, Any], progress: Progress, *, with_captions: bool = False
) -> tuple[Corpus, ThreadExecutor]:
    reader_config = CorpusReaderConfig(**get_explicit_options(CorpusReaderConfig, options))
    list_names = options["stop_word_lists"]
    stop_words = tuple(word for name in list_names for word in _read_stop_words(name)) if list_names else None
    limits = WordLimits(stop_words, **get_explicit_options(WordLimits, options))
    chunks = read_corpus(paths, reader_config, with_captions=with_captions)
    corpus = Corpus(chunks, limits, progress, keep_captions=with_captions)
    corpus.check_not_empty(_format_source_name(paths))
    progress.log_message(
        f"read {corpus.document_count:,} documents; "
        f"modelling {corpus.frequencies.sum():,.0f} tokens of {corpus.word_count:,} words"
    )
    return corpus, ThreadExecutor(reader_config.threads)


def _read_stop_words(name: str) -> Sequence[str]:
    if name == "english":
        return ENGLISH_STOP_WORDS
    if name == "none":
        return ()
    return " ".join(read_word_list(name)).split()


def _list_input_paths(paths: Sequence[str], options: dict[str, Any]) -> list[str]:
    input_paths = [*paths, *options.get("stop_word_lists", ())]
    if options["vocabulary"]:
        input_paths.append(options["vocabulary"])
    return input_paths


def _format_source_name(paths: Sequence[str]) -> str:
    return ", ".join(map(InputStream.format_name, paths))
