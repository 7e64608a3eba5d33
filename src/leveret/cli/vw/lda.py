"""`leveret vw --lda`: online variational Bayes over the examples in input order.

Words have exact ids, so they never collide. Hashes only number the rows of the readable models and the audit.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any, BinaryIO, override

import numpy as np

from leveret.cli.vw.flags import create_flag_names
from leveret.cli.vw.progress import ProgressTable, print_warning
from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.hashing import Hasher
from leveret.data.source import TextFiles, open_dataset
from leveret.data.vocabulary import Vocabulary
from leveret.errors import SettingsError
from leveret.io.atomic import atomic_write
from leveret.online.vw.flags import ParsedFlags
from leveret.parallel.executor import ThreadExecutor
from leveret.reporting.messages import set_command_flags
from leveret.reporting.progress import Progress
from leveret.topics.corpus import Corpus, DocumentChunk
from leveret.topics.count_readers import convert_batch, get_tags
from leveret.topics.inputs import map_from_calling_thread
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.formatting import format_rows
from leveret.topics.loop import TopicCallback, run_passes
from leveret.topics.model import Topics, load_topics
from leveret.topics.sequential import InferenceResult, SequentialSolver
from leveret.topics.settings import TopicSettings, WordLimits

_SETTING_BY_FLAG = {
    "lda": "topics",
    "lda_alpha": "doc_topic_prior",
    "lda_rho": "topic_word_prior",
    "lda_d": "total_documents",
    "minibatch": "minibatch",
    "learning_rate": "learning_rate",
    "initial_t": "learning_offset",
    "power_t": "learning_decay",
    "random_seed": "seed",
    "passes": "passes",
}
_VW_DEFAULTS: dict[str, Any] = {
    "topic_word_prior": 0.1,
    "total_documents": 10_000,
    "minibatch": 1,
    "learning_rate": 0.5,
    "learning_offset": 0,
    "learning_decay": 0.5,
}
# These override the settings of an initial model.
_RUN_SETTINGS: dict[str, Any] = {"method": "variational", "passes": 1, "holdout": 0.0, "learn_priors": False}
_LDA_FLAGS = {"lda_alpha", "lda_rho", "lda_d", "lda_epsilon", "minibatch", "math_mode"}
_GENERAL_FLAGS = """
    data no_stdin cache cache_file kill_cache compressed holdout_off testonly strict_parse skip_bad_rows
    format threads final_regressor predict_only_model save_resume predictions readable_model invert_hash audit
    progress quiet initial_regressor bit_precision hash hash_seed
"""
_DEFAULT_BITS = 18
_DEFAULT_TOLERANCE = 0.001
_MAX_DENSE_BITS = 22  # above this, --readable_model omits unused slots


def run_lda(flags: ParsedFlags, files: list[str], reader_config: ReaderConfig) -> None:
    flag_names = {setting: f"--{flag}" for flag, setting in _SETTING_BY_FLAG.items()} | {
        "total_documents": "--lda_D"
    }
    set_command_flags(create_flag_names(flags, flag_names))
    _validate_flags(flags)
    initial_model = load_topics(flags["initial_regressor"]) if "initial_regressor" in flags else None
    settings = _resolve_settings(flags, initial_model)
    bad_rows = BadRows()
    chunks = _read_chunks(files, reader_config, bad_rows, with_tags="predictions" in flags)
    known_words = initial_model.vocabulary if initial_model else None
    corpus = Corpus(chunks, WordLimits(), Progress(quiet=True), known_words=known_words, keep_captions=True)
    solver = SequentialSolver(
        corpus,
        settings,
        initial_model,
        ThreadExecutor(reader_config.threads),
        tolerance=flags.get("lda_epsilon", _DEFAULT_TOLERANCE),
        update_weights="testonly" not in flags,
        return_losses="quiet" not in flags,
        fuse_steps="audit" not in flags,
    )
    table = None if "quiet" in flags else ProgressTable(flags)
    with contextlib.ExitStack() as stack:
        streams = {
            flag: stack.enter_context(atomic_write(flags[flag], durable=False))
            for flag in ("predictions", "readable_model", "invert_hash")
            if flag in flags
        }
        callbacks: list[TopicCallback[InferenceResult]] = []
        if table:
            table.print_header()
            callbacks.append(_ProgressPrinter(table, settings.minibatch or 1))
        if "predictions" in flags:
            callbacks.append(_GammaWriter(streams["predictions"], corpus))
        if "audit" in flags:
            callbacks.append(_TopicAuditPrinter(solver, _format_word_labels(corpus.vocabulary, flags)))
        run_passes(solver, callbacks)
        model = (
            solver.build_model()
            if flags.keys() & {"readable_model", "invert_hash", "final_regressor"}
            else None
        )
        if model and "readable_model" in flags:
            _write_readable_model(streams["readable_model"], model, flags)
        if model and "invert_hash" in flags:
            _write_named_model(streams["invert_hash"], model, flags)
        # A write error must surface before the model file is replaced.
        for stream in streams.values():
            stream.flush()
        if model and "final_regressor" in flags:
            model.save(flags["final_regressor"])
    if bad_rows.count:
        print_warning(bad_rows)
    if table:
        table.print_summary()


def _validate_flags(flags: ParsedFlags) -> None:
    if unsupported := flags.keys() - {*_SETTING_BY_FLAG, *_LDA_FLAGS, *_GENERAL_FLAGS.split()}:
        raise SettingsError(f"--{min(unsupported)} is not supported with a topic model; omit it")
    if not 1 <= flags.get("bit_precision", _DEFAULT_BITS) <= 32:
        raise SettingsError(f"-b must be from 1 to 32, got {flags['bit_precision']}")
    if not 0 <= flags.get("hash_seed", 0) < 2**32:
        raise SettingsError(f"--hash_seed must be from 0 to {2**32 - 1}, got {flags['hash_seed']}")
    if not 0 < flags.get("lda_epsilon", _DEFAULT_TOLERANCE) < 1:
        raise SettingsError(f"--lda_epsilon must be between 0 and 1, got {flags['lda_epsilon']}")


def _resolve_settings(flags: ParsedFlags, initial_model: Topics | None) -> TopicSettings:
    saved: dict[str, Any] = {}
    if initial_model is not None:
        topic_count = initial_model.settings.topics
        if flags.get("lda", topic_count) != topic_count:
            raise SettingsError(
                f"--lda {flags['lda']} does not match the model, which has {topic_count} topics"
            )
        saved = {name: value for name, value in vars(initial_model.settings).items() if value is not None}
    elif "lda" not in flags:
        flag = min(flags.keys() & _LDA_FLAGS)
        raise SettingsError(f"--{flag} requires a topic model; add --lda with the number of topics")
    explicit = {setting: flags[flag] for flag, setting in _SETTING_BY_FLAG.items() if flag in flags}
    return TopicSettings(**(_VW_DEFAULTS | saved | _RUN_SETTINGS | explicit))


def _read_chunks(
    files: list[str], reader_config: ReaderConfig, bad_rows: BadRows, *, with_tags: bool
) -> Iterator[DocumentChunk]:
    if not files:
        return

    def read_chunk(batch: Batch) -> DocumentChunk:
        documents, vocabulary, rows = convert_batch(batch, keep_namespaces=True)
        return DocumentChunk(documents, "counts", vocabulary, get_tags(batch, rows) if with_tags else ())

    source = TextFiles(tuple(files), reader_config=reader_config)
    with open_dataset(source, None, ParserConfig(labels="ignored", keep_names=True)) as dataset:
        batches = bad_rows.track_batches(dataset.iter_batches())
        yield from map_from_calling_thread(read_chunk, batches, ThreadExecutor(reader_config.threads))


def _compute_slots(vocabulary: Vocabulary | None, flags: ParsedFlags) -> np.ndarray:
    """Return each word's index in VW's weight table."""
    if vocabulary is None:
        raise SettingsError(
            "--readable_model and --invert_hash are not supported with a model trained on a matrix"
        )
    hasher = Hasher(flags.get("hash_seed", 0), flags.get("hash") == "all")
    text, offsets = vocabulary.to_arrays()
    words = (text[start:end].tobytes() for start, end in itertools.pairwise(offsets.tolist()))
    pairs = (word.split(b"^", 1) if b"^" in word[1:-1] else (b"", word) for word in words)
    hashes = [hasher.hash_name(name, hasher.get_namespace_seed(namespace)) for namespace, name in pairs]
    mask: int = 2 ** flags.get("bit_precision", _DEFAULT_BITS) - 1
    return np.array(hashes, np.int64) & mask


def _format_word_labels(vocabulary: Vocabulary | None, flags: ParsedFlags) -> list[str]:
    if not vocabulary:
        return []
    return list(
        map("{}:{}".format, vocabulary.get_words(), _compute_slots(vocabulary, flags).tolist(), strict=True)
    )


def _format_model_header(model: Topics, flags: ParsedFlags) -> bytes:
    bits, topic_count = flags.get("bit_precision", _DEFAULT_BITS), model.settings.topics
    return (
        f"Version Leveret\nId \nMin label:0\nMax label:0\nbits:{bits}\nlda:{topic_count}\n0 ngram:\n0 skip:\n"
        f"options: --lda {topic_count}\nChecksum: 0\n"
    ).encode()


def _write_named_model(stream: BinaryIO, model: Topics, flags: ParsedFlags) -> None:
    """Write λ with one row per word."""
    stream.write(_format_model_header(model, flags))
    stream.write(
        format_rows(
            model.components_.T, [f"{label} " for label in _format_word_labels(model.vocabulary, flags)]
        )
    )


def _write_readable_model(stream: BinaryIO, model: Topics, flags: ParsedFlags) -> None:
    """Write λ with one row per slot. The counts of colliding words are summed; an unused slot has the prior."""
    bits, topic_count, prior = (
        flags.get("bit_precision", _DEFAULT_BITS),
        model.settings.topics,
        model.topic_word_prior,
    )
    slots, indices = np.unique(_compute_slots(model.vocabulary, flags), return_inverse=True)
    weights = np.full((len(slots), topic_count), prior, np.float32)
    np.add.at(weights, indices, model.components_.T - np.float32(prior))
    lines = dict(zip(slots.tolist(), format_rows(weights).splitlines(keepends=True), strict=True))
    prior_line = format_rows(np.full((1, topic_count), prior, np.float32))
    output_slots = range(2**bits) if bits <= _MAX_DENSE_BITS else lines
    stream.write(_format_model_header(model, flags))
    stream.writelines(b"%d %b" % (slot, lines.get(slot, prior_line)) for slot in output_slots)


class _GammaWriter(TopicCallback[InferenceResult]):
    """Writes the file of -p: each document's γ and tag."""

    def __init__(self, stream: BinaryIO, corpus: Corpus) -> None:
        self._stream, self._corpus = stream, corpus

    @override
    def on_pass_start(self) -> None:
        self._tags = itertools.chain.from_iterable(chunk.captions for chunk in self._corpus)

    @override
    def on_batch(self, result: InferenceResult) -> None:
        suffixes = [f" {tag}" if tag else "" for tag in itertools.islice(self._tags, len(result.documents))]
        self._stream.write(format_rows(result.gammas, suffixes=suffixes))


class _TopicAuditPrinter(TopicCallback[InferenceResult]):
    """Prints each document's γ, and its words' rows of λ before the update."""

    def __init__(self, solver: SequentialSolver, word_labels: list[str]) -> None:
        self._method, self._word_labels = solver.method, word_labels

    @override
    def on_batch(self, result: InferenceResult) -> None:
        for document, gamma in zip(result.documents.iter_slices(1), result.gammas, strict=True):
            weights = (
                format_rows(self._method.get_word_weights(document.words)).decode().replace(" ", ":").split()
            )
            labels = [self._word_labels[word] for word in document.words]
            features = "".join(map("\t{}:{:g}:{}".format, labels, document.counts, weights, strict=True))
            print(f"{format_rows(gamma[None]).decode()}{features} total of {document.entry_count} features.")


class _ProgressPrinter(TopicCallback[InferenceResult]):
    """Fills the progress table. An example's loss is its negative evidence lower bound per token."""

    def __init__(self, table: ProgressTable, batch_size: int) -> None:
        self._table, self._batch_size = table, batch_size

    @override
    def on_batch(self, result: InferenceResult) -> None:
        """A result may span several minibatches, and a row may be due after any of them."""
        start = 0
        while start < len(result.documents):
            batch_count = max(
                math.ceil((self._table.next_row_weight - self._table.weight) / self._batch_size), 1
            )
            end = min(start + batch_count * self._batch_size, len(result.documents))
            self._add_examples(result.documents.slice_rows(start, end), result.losses[start:end])
            start = end

    def _add_examples(self, documents: Documents, losses: np.ndarray) -> None:
        table = self._table
        table.example_count += len(documents)
        table.feature_count += documents.entry_count
        table.weight = table.labeled_weight = table.example_count
        table.loss_sum += losses.sum()
        if table.weight >= table.next_row_weight:
            table.print_row("none", "0", documents.entry_count - documents.starts[-2])
