"""Trains topic models on a shuffled corpus: validation, early stopping, checkpoints and incremental updates."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, override

import numpy as np
from xxhash import xxh3_64_hexdigest

from leveret.errors import DivergedError, SettingsError
from leveret.io.model_file import read_model, write_model
from leveret.options import ValidatedConfig, option
from leveret.parallel.config import LOCAL_EXECUTOR_CONFIG, ExecutorConfig
from leveret.parallel.executor import ThreadExecutor
from leveret.reporting.progress import Progress
from leveret.topics.batches import ShuffledBatches
from leveret.topics.corpus import Corpus
from leveret.topics.distributed_gibbs import DistributedGibbsSampler
from leveret.topics.em import OnlineEM
from leveret.topics.evaluation import (
    COHERENCE_WORD_COUNT,
    DocumentCompletion,
    compute_coherences,
    find_top_words,
)
from leveret.topics.gibbs import GibbsSampler
from leveret.topics.initialization import get_sample_size, initialize_topics
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows
from leveret.topics.loop import TopicCallback, run_passes
from leveret.topics.method import InferenceMethod
from leveret.topics.model import (
    KIND,
    Topics,
    TrainingStats,
    check_vocabulary,
    extend_matrix,
    from_header,
    to_arrays,
    to_header,
)
from leveret.topics.settings import TopicSettings
from leveret.topics.variational import VariationalBayes

METHODS: dict[str, type[InferenceMethod]] = {
    "em": OnlineEM,
    "gibbs": GibbsSampler,
    "variational": VariationalBayes,
}
_MIN_RELATIVE_IMPROVEMENT = 0.002  # in perplexity, over the early-stopping window
_SMALL_CORPUS_ENTRIES = 10**5  # below this, validation is noisy and passes are cheap, so the window is longer
_FALLBACK_VALIDATION_DOCUMENTS = 500
_COHERENCE_DOCUMENTS = 50_000
_MIN_STREAM_BATCH_SIZE = 64
_MAX_MIXTURE_CELLS = 2**24  # per batch; bounds the memory of the mixtures when documents are very short
_STATE_PREFIX = "state "


@dataclass(frozen=True)
class Checkpoints(ValidatedConfig):
    checkpoint: str | None = option(
        None, "Save the training state to this file periodically.", topic="topics"
    )
    checkpoint_seconds: float = option(
        60.0, "Minimum number of seconds between checkpoints.", topic="topics", minimum=0
    )
    resume: bool = option(
        False, "Resume from the checkpoint; the result equals that of an uninterrupted run.", topic="topics"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and not (self.checkpoint and Path(self.checkpoint).exists()):
            raise SettingsError(
                "there is nothing to resume from; `resume` requires an existing `checkpoint` file"
            )


class _CheckpointHeader(NamedTuple):
    """A checkpoint is a model file with this in its header, and with the method's state among its arrays."""

    fingerprint: dict[str, Any]  # the settings and corpus that a resumed run must share
    perplexities: list[float]

    def to_header(self) -> dict[str, Any]:
        return {"identity": self.fingerprint, "perplexities": self.perplexities}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        return cls(
            fingerprint=dict(header["identity"]), perplexities=list(map(float, header["perplexities"]))
        )


class ShuffledSolver:
    """Trains without the held-out documents and validates on them. The final passes then include them."""

    def __init__(
        self,
        corpus: Corpus,
        settings: TopicSettings,
        threads: ThreadExecutor,
        *,
        is_distributed: bool = False,
    ) -> None:
        corpus.check_not_empty()
        self._corpus, self._settings = corpus, settings
        method_class = METHODS[settings.method]
        if is_distributed and method_class is GibbsSampler:
            method_class = DistributedGibbsSampler
        self._validation_interval = method_class.passes_per_validation
        self._max_passes = settings.passes or method_class.default_max_passes  # early stopping lowers it
        self._stops_early = settings.passes is None
        self._validated_pass = 0
        self.pass_count = 0
        self.perplexities: list[float] = []

        holdout_fraction = settings.holdout if self._last_validation_pass > 0 else 0
        batch_size = settings.minibatch or _choose_batch_size(corpus, settings, method_class)
        self.batches = ShuffledBatches(corpus, batch_size, holdout_fraction, settings.seed, threads)
        sample = self.batches.get_sample(get_sample_size(settings.topics))
        matrix = initialize_topics(sample, corpus.frequencies, settings, method_class.initial_smoothing)
        self.method = method_class(matrix, settings.topic_word_prior, settings, threads)
        self._completion = self._create_completion()

    @property
    def is_finished(self) -> bool:
        return self.pass_count >= self._max_passes

    @property
    def can_checkpoint(self) -> bool:
        """Whether the latest pass ended a validation interval. Only then can a longer run resume from it."""
        return self.pass_count == self._validated_pass

    @property
    def _last_validation_pass(self) -> int:
        return self._max_passes - self._validation_interval

    def run_pass(self) -> Iterator[int]:
        """Yield the document count of each batch."""
        self.pass_count += 1
        is_final = self.pass_count > self._last_validation_pass
        indices = self.batches.all_indices if is_final else self.batches.training_indices
        yield from self.method.run_pass(self.pass_count, self.batches, indices)
        if self.pass_count == min(
            self._validated_pass + self._validation_interval, self._last_validation_pass
        ):
            self._validate_topics()
            self._update_priors()
        elif self.is_finished and self._last_validation_pass <= 0:
            self._update_priors()

    def build_model(self) -> Topics:
        """Return a copy of the topics, largest first, with each word's counts scaled to sum to its frequency."""
        estimate, prior, topic_count = (
            self.method.get_estimate(),
            self.method.word_prior,
            self._settings.topics,
        )
        weights = allocate_rows(estimate.word_count, topic_count, zeroed=False)
        weights[:] = estimate.weights
        matrix = TopicWordMatrix(weights, estimate.priors[:topic_count])
        if self._settings.total_documents is None:
            matrix.rescale_words(self._corpus.frequencies, prior)
        totals = matrix.compute_totals()[:topic_count]
        if not np.isfinite(totals).all():
            raise DivergedError("the topic counts overflowed; scale down the word counts of the corpus")
        matrix.reorder_topics(np.argsort(-totals, kind="stable"))
        perplexity = self.perplexities[-1] if self.batches.holdout and self.perplexities else None
        stats = TrainingStats(
            self._corpus.document_count, self.pass_count, self.method.step_count, perplexity
        )
        return Topics(matrix.normalize_topics(), prior, self._corpus.vocabulary, self._settings, stats)

    def save_checkpoint(self, path: str) -> None:
        model = self.build_model()
        checkpoint = _CheckpointHeader(self._compute_fingerprint(), self.perplexities)
        state = self.method.get_state() | {"priors": self.method.matrix.priors[: self._settings.topics]}
        arrays = to_arrays(model) | {_STATE_PREFIX + name: array for name, array in state.items()}
        write_model(path, KIND, to_header(model) | {"training": checkpoint.to_header()}, arrays.items())

    def load_checkpoint(self, path: str) -> None:
        stored = read_model(path)
        if stored.kind != KIND or "training" not in stored.header:
            raise SettingsError(
                f"{path}: `resume` requires a checkpoint of a topic model, got a finished model"
            )
        with stored.translate_errors():
            checkpoint = _CheckpointHeader.from_header(stored.header["training"])
        fingerprint = self._compute_fingerprint()
        if mismatches := [
            name for name, value in fingerprint.items() if checkpoint.fingerprint.get(name) != value
        ]:
            raise SettingsError(
                f"{path}: the checkpoint is from another run; it differs in {', '.join(mismatches)}"
            )
        with stored.translate_errors():
            _, stats, word_prior = from_header(stored.header)
            state = {name.removeprefix(_STATE_PREFIX): array for name, array in stored.arrays.items()}
            self.method.set_priors(state["priors"], word_prior)
            self.method.set_state(state)
            self.pass_count = self._validated_pass = int(stats.pass_count)
        self.perplexities = checkpoint.perplexities
        if self.pass_count > self._last_validation_pass:
            raise SettingsError(
                f"{path}: the checkpoint has {self.pass_count} passes; "
                f"set `passes` to at least {self.pass_count + self._validation_interval}"
            )
        self._apply_early_stopping()

    def _create_completion(self) -> DocumentCompletion | None:
        """Without a holdout, early stopping monitors a sample of the training documents."""
        documents = self.batches.holdout
        if documents is None and self._stops_early:
            sample = self.batches.get_sample(_FALLBACK_VALIDATION_DOCUMENTS)
            documents = sample.slice_rows(0, _FALLBACK_VALIDATION_DOCUMENTS)
        return None if documents is None else DocumentCompletion(documents, self._settings.seed)

    def _validate_topics(self) -> None:
        self._validated_pass = self.pass_count
        if self._completion and (self._stops_early or self.pass_count == self._last_validation_pass):
            estimate = self.method.get_estimate().normalize_topics()
            self.perplexities.append(self._completion.compute_perplexity(estimate, self.method.executor))
        self._apply_early_stopping()

    def _apply_early_stopping(self) -> None:
        """If the perplexity has stopped improving, leave only the final passes."""
        window = 10 if self._corpus.entry_count < _SMALL_CORPUS_ENTRIES else 2
        earlier, recent = self.perplexities[:-window], self.perplexities[-window:]
        if self._stops_early and earlier and min(recent) > min(earlier) * (1 - _MIN_RELATIVE_IMPROVEMENT):
            self._max_passes = self.pass_count + self._validation_interval

    def _update_priors(self) -> None:
        if self._settings.learn_priors:
            _fit_priors(self.method, self.method.get_estimate(), self.batches, self.pass_count)

    def _compute_fingerprint(self) -> dict[str, Any]:
        corpus = self._corpus
        digest = f"{corpus.document_count} {corpus.entry_count} {xxh3_64_hexdigest(corpus.frequencies.data)}"
        return self._settings.to_header() | {"passes": None, "corpus": digest}


class _ProgressReporter(TopicCallback[int]):
    def __init__(self, solver: ShuffledSolver, progress: Progress) -> None:
        self._solver, self._progress = solver, progress
        self._document_count = 0
        self._note = ""

    @override
    def on_pass_start(self) -> None:
        self._progress.start(f"pass {self._solver.pass_count + 1}")
        self._document_count = 0
        if self._solver.perplexities:
            self._note = f"perplexity {self._solver.perplexities[-1]:,.0f}"

    @override
    def on_batch(self, result: int) -> None:
        self._document_count += result
        fraction = self._document_count / self._solver.batches.document_count
        self._progress.update(self._document_count, fraction, self._note)


class _CheckpointWriter(TopicCallback[int]):
    def __init__(self, solver: ShuffledSolver, path: str, interval_seconds: float) -> None:
        self._solver, self._path, self._interval_seconds = solver, path, interval_seconds
        self._last_save_time = time.monotonic()

    @override
    def on_pass_end(self) -> None:
        if self._solver.can_checkpoint and time.monotonic() - self._last_save_time >= self._interval_seconds:
            self._solver.save_checkpoint(self._path)
            self._last_save_time = time.monotonic()


def train_topics(
    corpus: Corpus,
    settings: TopicSettings,
    threads: ThreadExecutor,
    progress: Progress,
    checkpoints: Checkpoints = Checkpoints(),
    executor_config: ExecutorConfig = LOCAL_EXECUTOR_CONFIG,
) -> Topics:
    solver = ShuffledSolver(corpus, settings, threads, is_distributed=executor_config.is_remote)
    with executor_config.open_executor() as executor:
        if executor_config.is_remote:
            solver.method.set_executor(executor)
        callbacks: list[TopicCallback[int]] = [_ProgressReporter(solver, progress)]
        if checkpoints.checkpoint:
            if checkpoints.resume:
                solver.load_checkpoint(checkpoints.checkpoint)
            callbacks.append(
                _CheckpointWriter(solver, checkpoints.checkpoint, checkpoints.checkpoint_seconds)
            )
        run_passes(solver, callbacks)
    model = solver.build_model()
    top_words = find_top_words(model.matrix, COHERENCE_WORD_COUNT)
    coherences = compute_coherences(top_words, solver.batches.get_sample(_COHERENCE_DOCUMENTS))
    model.stats = copy.replace(model.stats, coherences=tuple(coherences.tolist()))
    return model


def update_topics(model: Topics, corpus: Corpus, threads: ThreadExecutor) -> Topics:
    """Return a new model after one pass over `corpus`, which was read with the model's words as `known_words`."""
    if not corpus.frequencies.any():
        return model
    check_vocabulary(model, corpus.vocabulary, corpus.word_count)
    settings = model.settings
    matrix = extend_matrix(model, corpus.word_count)
    batch_size = settings.minibatch or max(
        _choose_batch_size(corpus, settings, OnlineEM), _MIN_STREAM_BATCH_SIZE
    )
    batches = ShuffledBatches(corpus, batch_size, 0, settings.seed, threads)
    minibatches = batches.iter_minibatches(batches.all_indices, settings.topics)
    document_count = model.stats.document_count + corpus.document_count
    method: InferenceMethod
    if settings.method == "variational":
        method = VariationalBayes(matrix, model.topic_word_prior, settings, threads)
        method.step_count = model.stats.step_count
        for batch in minibatches:
            method.update_topics(
                batch, method.infer_gammas(batch), settings.total_documents or document_count
            )
        matrix = method.get_estimate()
    else:  # also for Gibbs sampling, whose chain cannot continue without its earlier documents
        method = OnlineEM(matrix, model.topic_word_prior, settings, threads)
        for batch in minibatches:
            method.learn_stream_batch(batch)
    if settings.learn_priors:
        _fit_priors(method, matrix, batches, document_count)
    stats = TrainingStats(document_count, model.stats.pass_count, method.step_count)
    return Topics(
        matrix.normalize_topics(), method.word_prior, corpus.vocabulary or model.vocabulary, settings, stats
    )


def _choose_batch_size(corpus: Corpus, settings: TopicSettings, method_class: type[InferenceMethod]) -> int:
    entry_count = method_class.get_batch_entry_count(corpus.entry_count)
    document_count = -(-entry_count * corpus.document_count // corpus.entry_count)
    return min(document_count, _MAX_MIXTURE_CELLS // settings.topics)


def _fit_priors(
    method: InferenceMethod, estimate: TopicWordMatrix, batches: ShuffledBatches, counter: int
) -> None:
    from leveret.topics.priors import fit_priors  # noqa: PLC0415 (start-up time)

    fit_priors(method, estimate, batches, counter)
