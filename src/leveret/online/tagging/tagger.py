"""The public tagger: a learner of the task `sequence`, with features extracted from the tokens."""

from __future__ import annotations

import contextlib
import functools
import itertools
import numbers
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, Unpack, override

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.config import ReaderConfig
from leveret.data.dataset import DatasetInfo, IterableDataset
from leveret.data.samplers import SequentialSampler, WindowShuffleSampler
from leveret.data.source import Source
from leveret.errors import DataError, EmptyDatasetError, ModelError, NotFittedError, SettingsError
from leveret.io.atomic import PathLike
from leveret.io.model_file import StoredModel, parse_model, serialize_model, write_model
from leveret.online.evaluation import evaluate_dataset
from leveret.online.learner import Learner
from leveret.online.pool import ObjectPool
from leveret.online.resolution import apply_task_defaults
from leveret.online.serialization import create_header, restore_learner
from leveret.online.settings import Settings
from leveret.online.spec import ModelSpec
from leveret.online.tagging.config import TaggerConfig
from leveret.online.tagging.conll import ConllColumnSpec, Sentence, Token
from leveret.online.tagging.sentences import (
    TOKENIZE_HINT,
    count_token_columns,
    encode_batches,
    get_source_name,
    iter_sentences,
    resolve_sentence_source,
)
from leveret.online.tagging.word_features import FEATURE_VERSION, MAX_TOKEN_COLUMNS, WordFeatureExtractor
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.tasks.class_names import ClassNames, sort_class_names
from leveret.online.tasks.runner import Runner
from leveret.online.training.loop import Callback, TrainingRun, run_passes
from leveret.online.training.sgd import SGDSolver
from leveret.options import split_options
from leveret.reporting.progress import Progress, format_count

if TYPE_CHECKING:
    from leveret.online.keywords import SettingsOptions

MODEL_KIND = "tagger"
_DEFAULT_SETTINGS = {
    "task": "sequence",
    "history": 2,
    "history_ngram": 2,
    "roll_in": "model",
    "predicts_while_learning": True,
}
# The default number of passes is the one that trains on about this many tokens, within the limits.
_TARGET_TOKEN_COUNT = 50_000
_MIN_PASSES = 4
_MAX_PASSES = 10
_MEMORY_LIMIT_BYTES = 2**28
_UNSUPPORTED_OPTIONS = frozenset(
    {"task", "cross", "ngram", "skips", "affix", "spelling", "ignore", "keep", "ignore_linear", "neighbor"}
    | {"hash", "hash_seed"}
)

type Tag = str | int
type SentenceData = PathLike | Sequence[PathLike] | Iterable[Iterable[Token]]
type TagLists = Iterable[Iterable[Tag | None]]


@dataclass(frozen=True, kw_only=True)
class _TokenSchema:
    """What the training data determined about tokens and tags."""

    column_count: int
    has_integer_tags: bool

    def to_header(self) -> dict[str, Any]:
        return {
            "version": FEATURE_VERSION,
            "columns": self.column_count,
            "numbered_tags": self.has_integer_tags,
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        if not 1 <= header["columns"] <= MAX_TOKEN_COLUMNS:
            raise ValueError(f"its tokens have {header['columns']} columns")
        return cls(column_count=int(header["columns"]), has_integer_tags=bool(header["numbered_tags"]))


@dataclass(slots=True)
class _SentenceWorkspace:
    """One thread's buffers, which take longer to create than one sentence takes to tag."""

    extractor: WordFeatureExtractor
    batch: Batch
    runner: Runner


class Tagger:
    """A sequence tagger that extracts its own features from words.

    A token is a word, or a tuple of a word and feature columns such as its part of speech. Any number of threads
    may predict at once.

    Parameters
    ----------
    passes : int, optional
        Number of passes of `fit`. The default is 4, or up to 10 for a small dataset.
    tag_column : int, optional
        Column of the tags in a CoNLL file, from 1. The default is the last.
    words_only : bool, default=False
        Whether to ignore the feature columns of a token.
    **options
        Options of `Model`, such as `bits`, `learning_rate`, `seed` and `history`, except those that define
        features. The default `loss` is "hinge".

    Attributes
    ----------
    tags : list of str or list of int
        The known tags.

    Examples
    --------
    >>> from leveret import Tagger
    >>> tagger = Tagger().fit("examples/trips-train.conll")
    >>> tagger.tag(["Any", "seats", "to", "Bilbao"])
    ['O', 'O', 'O', 'B-TO']
    """

    def __init__(
        self,
        *,
        passes: int | None = None,
        tag_column: int | None = None,
        words_only: bool = False,
        **options: Unpack[SettingsOptions],
    ) -> None:
        split_options(options, TaggerConfig, Settings)
        if unsupported := options.keys() & _UNSUPPORTED_OPTIONS:
            raise SettingsError(f"`{min(unsupported)}` is not supported: a tagger extracts its own features")
        self._config = TaggerConfig(passes=passes, tag_column=tag_column, words_only=words_only)
        default_loss = {} if options.keys() & {"loss", "reduction"} else {"loss": "hinge"}
        self._spec = ModelSpec.from_options({**_DEFAULT_SETTINGS, **default_loss, **options})
        # The constructor's keywords, for the header, `repr` and pickles.
        config_options = {name: value for name, value in vars(self._config).items() if value}
        self._options: dict[str, Any] = {**config_options, **options}
        self._lock = threading.Lock()  # held while the weights change or are saved
        self._learner: Learner | None = None
        self._token_schema = _TokenSchema(column_count=1, has_integer_tags=False)
        self._workspaces = ObjectPool[_SentenceWorkspace]()

    @property
    def tags(self) -> list[Any]:
        """The known tags, as integers if all training tags were integers and otherwise as strings."""
        classes = self._class_names
        return list(classes.values if self._token_schema.has_integer_tags else classes.names)

    @property
    def learner(self) -> Learner:
        if self._learner is None:
            raise NotFittedError("the tagger has not been trained yet; call fit first")
        return self._learner

    @property
    def _class_names(self) -> ClassNames:
        classes = self.learner.task.classes
        assert classes is not None
        return classes

    def fit(self, data: SentenceData, tags: TagLists | None = None) -> Self:
        """Train from scratch, in several passes over the shuffled sentences.

        Parameters
        ----------
        data : path, list of paths, or iterable of sentences
            CoNLL files, or sentences as lists of tokens.
        tags : iterable of lists, optional
            The tags of each sentence, in which None leaves a token unlabeled. Omit it for files.

        Returns
        -------
        Tagger
            This tagger.

        Examples
        --------
        >>> from leveret import Tagger
        >>> Tagger().fit([["the", "dog"], ["a", "cat"]], [["DET", "NOUN"], ["DET", "NOUN"]]).tags
        ['DET', 'NOUN']
        """
        self.run_training(resolve_sentence_source(data, tags))
        return self

    def partial_fit(self, data: SentenceData, tags: TagLists | None = None) -> Self:
        """Train for one more pass, and add any new tags.

        A trained tagger reads the sentences in order. An untrained one shuffles them, as `fit` does.

        Parameters
        ----------
        data, tags
            As for `fit`.

        Returns
        -------
        Tagger
            This tagger.

        Examples
        --------
        >>> from leveret import Tagger
        >>> tagger = Tagger().partial_fit([["the", "dog"]], [["DET", "NOUN"]])
        >>> tagger.partial_fit([["dogs", "run"]], [[None, "VERB"]]).tags
        ['DET', 'NOUN', 'VERB']
        """
        source = resolve_sentence_source(data, tags)
        if self._learner is None:
            self.run_training(source, passes=1)
            return self
        with (
            self._lock,
            self._open_labeled_dataset(source) as dataset,
            contextlib.suppress(EmptyDatasetError),
        ):
            # Learning-rate decay and the policy mix must not depend on how the data is divided among calls.
            run_passes(SGDSolver(self._learner, SequentialSampler(dataset), advance_schedules=False), 1)
        return self

    def tag(self, tokens: Iterable[Token]) -> list[Any]:
        """Predict the tags of one sentence.

        Parameters
        ----------
        tokens : list of str or list of tuple
            The tokens of the sentence, with as many columns as in training.

        Returns
        -------
        list of str or list of int
            One tag per token.

        Examples
        --------
        >>> from leveret import Tagger
        >>> Tagger().fit("examples/trips-train.conll").tag(["Any", "seats", "to", "Bilbao"])
        ['O', 'O', 'O', 'B-TO']
        """
        learner, pool = self.learner, self._workspaces
        if isinstance(tokens, str):
            raise DataError(f"`tokens` must be a list, got a string; {TOKENIZE_HINT}")
        workspace = pool.acquire(self._create_workspace)
        if workspace.runner.task is not learner.task:  # a new tag has rebuilt the task
            workspace.runner = learner.create_runner()
        batch = workspace.batch
        workspace.extractor.refill_batch(batch, list(tokens))
        predictions = workspace.runner.run_example(batch, False) if len(batch) else []  # keywords are slower
        pool.append(workspace)
        return self._decode_tags(predictions)

    def predict(self, data: SentenceData) -> list[list[Any]]:
        """Predict the tags of many sentences.

        Parameters
        ----------
        data : path, list of paths, or iterable of sentences
            CoNLL files, which need no tag column, or sentences as lists of tokens.

        Returns
        -------
        list of lists
            The tags of each sentence.

        Examples
        --------
        >>> from leveret import Tagger
        >>> Tagger().fit("examples/trips-train.conll").predict([["Any", "seats", "to", "Bilbao"], []])
        [['O', 'O', 'O', 'B-TO'], []]
        """
        return [tags for _, tags in self._iter_predictions(resolve_sentence_source(data))]

    def evaluate(self, data: SentenceData, tags: TagLists | None = None) -> dict[str, float]:
        """Compute metrics on tagged sentences.

        Parameters
        ----------
        data, tags
            As for `fit`.

        Returns
        -------
        dict
            "examples", the number of sentences, and the token "accuracy". For tags such as B-NP and I-NP, also
            "span_precision", "span_recall" and "span_f1".

        Examples
        --------
        >>> from leveret import Tagger
        >>> tagger = Tagger().fit("examples/trips-train.conll")
        >>> tagger.evaluate("examples/trips-test.conll")["span_f1"] > 0.98
        True
        """
        return self._evaluate_source(resolve_sentence_source(data, tags), None)

    def save(self, path: PathLike, *, resumable: bool = True) -> None:
        """Write the tagger atomically, for `leveret.load`.

        Parameters
        ----------
        path : path
            The file to write.
        resumable : bool, default=True
            Whether to include the optimizer state. Without it, the file is smaller and predicts the same.

        Examples
        --------
        >>> import leveret
        >>> leveret.Tagger().fit([["the", "dog"]], [["DET", "NOUN"]]).save("tagger.leveret")
        >>> leveret.load("tagger.leveret").tags
        ['DET', 'NOUN']
        """
        with self._lock:
            write_model(path, MODEL_KIND, self.to_header(), self.learner.get_state(resumable=resumable))

    # The interface for the commands and the loader.

    def run_training(
        self,
        source: Source,
        *,
        passes: int | None = None,
        progress: Progress | None = None,
        bad_rows: BadRows | None = None,
    ) -> None:
        """Train from scratch. With `bad_rows`, invalid sentences are recorded there and skipped."""
        progress, source_name = progress or Progress(quiet=True), get_source_name(source)
        column_count, sentences = self._read_training_sentences(source, bad_rows)
        seen_tags: set[Tag | None] = set()
        token_count = 0

        def read_batches() -> Iterator[Batch]:
            nonlocal token_count
            extractor = WordFeatureExtractor(column_count, self._config.words_only)
            progress.start("reading")
            for batch_sentences, batch in encode_batches(sentences, extractor):
                seen_tags.update(*(sentence.tags or () for sentence in batch_sentences))
                token_count += batch.line_count
                progress.advance(batch, None)
                yield batch

        with IterableDataset(read_batches, DatasetInfo(source_name)) as stream:
            dataset = stream.materialize(_MEMORY_LIMIT_BYTES)
            seen_tags.discard(None)
            if not seen_tags:
                raise DataError("no token has a tag, so there is nothing to train on", source_name)
            learner = self._create_learner(sort_class_names(set(map(str, seen_tags))))
            progress.log_message(
                f"{format_count(token_count, 'token')}, {format_count(len(seen_tags), 'tag')}, "
                f"features from {format_count(column_count, 'column')}"
            )
            default_passes = min(max(round(_TARGET_TOKEN_COUNT / token_count), _MIN_PASSES), _MAX_PASSES)
            solver = SGDSolver(learner, WindowShuffleSampler(dataset, learner.settings.seed))
            run_passes(solver, passes or self._config.passes or default_passes, [_AccuracyLogger(progress)])
        has_integer_tags = all(isinstance(tag, numbers.Integral) for tag in seen_tags)
        self._token_schema = _TokenSchema(column_count=column_count, has_integer_tags=has_integer_tags)
        self._learner, self._workspaces = learner, ObjectPool()

    def iter_prediction_text(self, source: Source, bad_rows: BadRows, *, tags: bool) -> Iterator[bytes]:
        """Yield each sentence of CoNLL files with its columns, and the predicted tags as an additional one."""
        if tags:
            raise SettingsError("`tags=True` is not supported: a tagger prints every column of its input")
        _validate_reader_config(source.reader_config)
        skipped_rows = bad_rows if source.reader_config.skip_bad_rows else None
        for sentence, predictions in self._iter_predictions(source, skipped_rows):
            lines = ["\t".join([*row, str(tag)]) for row, tag in zip(sentence.rows, predictions, strict=True)]
            yield "\n".join([*lines, "\n"]).encode(errors="surrogateescape")

    def compute_metrics(self, source: Source, bad_rows: BadRows) -> dict[str, float]:
        _validate_reader_config(source.reader_config)
        return self._evaluate_source(source, bad_rows if source.reader_config.skip_bad_rows else None)

    def to_header(self) -> dict[str, Any]:
        # "options" holds the constructor's keywords, with their validated values.
        values = self.learner.settings.to_header() | self._config.to_header()
        return {
            **create_header(self.learner),
            "tokens": self._token_schema.to_header(),
            "options": {name: values[name] for name in self._options},
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any], learner: Learner) -> Self:
        if not learner.task_spec.is_sequence:
            raise ValueError(f"its task is {learner.settings.task!r}, expected 'sequence'")
        config = TaggerConfig.from_header(header["options"])
        config_keys = config.to_header().keys()
        # These keys are those of "settings", which are the documented keyword names.
        options = {name: value for name, value in dict(header["options"]).items() if name not in config_keys}
        tagger = cls(
            passes=config.passes, tag_column=config.tag_column, words_only=config.words_only, **options
        )
        tagger._learner, tagger._token_schema = learner, _TokenSchema.from_header(header["tokens"])
        return tagger

    def _read_training_sentences(
        self, source: Source, bad_rows: BadRows | None
    ) -> tuple[int, Iterator[Sentence]]:
        """Return the number of columns per token, which the first token determines, and the non-empty sentences."""
        spec = ConllColumnSpec(
            token_column_count=1 if self._config.words_only else None,
            tag_column=self._config.tag_column,
            read_tags=True,
        )
        sentences = (sentence for sentence in iter_sentences(source, spec, bad_rows) if sentence.tokens)
        first_sentence = next(sentences, None)
        if first_sentence is None:
            message = "holds no sentences; expected one token per line, followed by its tag"
            raise EmptyDatasetError(message, get_source_name(source))
        column_count = spec.token_column_count or count_token_columns(first_sentence.tokens[0])
        if not 1 <= column_count <= MAX_TOKEN_COLUMNS:
            message = f"a token has {column_count:,} columns; expected 1 to {MAX_TOKEN_COLUMNS}"
            raise DataError(message, get_source_name(source))
        return column_count, itertools.chain([first_sentence], sentences)

    def _create_learner(self, tag_names: tuple[str, ...]) -> Learner:
        settings = self._spec.settings
        if not settings.classes:
            open_classes = settings.open_classes or "open_classes" not in self._spec.explicit_options
            settings = settings.replace(classes=tag_names, open_classes=open_classes)
        return Learner(apply_task_defaults(settings))

    def _create_workspace(self) -> _SentenceWorkspace:
        extractor = WordFeatureExtractor(self._token_schema.column_count, self._config.words_only)
        return _SentenceWorkspace(extractor, Batch(), self.learner.create_runner())

    def _iter_batches(
        self, source: Source, bad_rows: BadRows | None, *, read_tags: bool
    ) -> Iterator[tuple[list[Sentence], Batch]]:
        spec = ConllColumnSpec(
            token_column_count=self._token_schema.column_count,
            tag_column=self._config.tag_column,
            read_tags=read_tags,
        )
        pool = self._workspaces
        workspace = pool.acquire(self._create_workspace)
        yield from encode_batches(iter_sentences(source, spec, bad_rows), workspace.extractor)
        pool.append(workspace)

    def _open_labeled_dataset(self, source: Source, bad_rows: BadRows | None = None) -> IterableDataset:
        return IterableDataset(
            lambda: (batch for _, batch in self._iter_batches(source, bad_rows, read_tags=True)),
            DatasetInfo(get_source_name(source)),
        )

    def _evaluate_source(self, source: Source, bad_rows: BadRows | None) -> dict[str, float]:
        with self._open_labeled_dataset(source, bad_rows) as dataset:
            return evaluate_dataset(self.learner, dataset)

    def _iter_predictions(
        self, source: Source, bad_rows: BadRows | None = None
    ) -> Iterator[tuple[Sentence, list[Any]]]:
        runner = self.learner.create_runner()
        for sentences, batch in self._iter_batches(source, bad_rows, read_tags=False):
            predictions = iter(runner.get_predictions(batch, runner.run_batch(batch, update_weights=False)))
            for sentence in sentences:
                yield sentence, self._decode_tags(next(predictions)) if sentence.tokens else []

    def _decode_tags(self, predictions: list[Any]) -> list[Any]:
        """The task converts a tag such as "1.50" to a number; restore its original text."""
        if self._token_schema.has_integer_tags:
            return predictions
        return [tag if type(tag) is str else self._get_tag_name(tag) for tag in predictions]

    def _get_tag_name(self, value: float) -> str:
        classes = self._class_names
        index = classes.find(str(value))
        assert index is not None
        return classes.names[index]

    def __reduce__(self) -> tuple[Callable[..., Tagger], tuple[bytes, ...]]:
        if self._learner is None:
            return functools.partial(Tagger, **self._options), ()
        with self._lock:
            return _unpickle_tagger, (
                serialize_model(MODEL_KIND, self.to_header(), self._learner.get_state()),
            )

    def __repr__(self) -> str:
        return f"Tagger({', '.join(f'{name}={value!r:.60}' for name, value in self._options.items())})"


class _AccuracyLogger(Callback):
    """Shows the progress of each pass, and logs its progressive token accuracy."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._error_count = self._label_count = 0.0

    @override
    def on_pass_begin(self, run: TrainingRun) -> None:
        self._progress.start(f"pass {run.current_pass.number}")
        self._error_count = self._label_count = 0.0

    @override
    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None:
        results = batch_result.get_results()
        self._error_count += results["loss"].sum()
        self._label_count += results["label"].sum()  # for a sequence, its number of labeled tokens
        self._progress.advance(batch, None)

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        accuracy = 1 - self._error_count / self._label_count
        self._progress.log_message(f"pass {run.current_pass.number}: progressive accuracy {accuracy:.4f}")


def _validate_reader_config(config: ReaderConfig) -> None:
    if config.format != "auto":
        raise SettingsError(f"`format={config.format!r}` is not supported: a tagger reads CoNLL files")
    if config.cache or config.compress_cache:
        raise SettingsError("`cache` is not supported: a tagger reads CoNLL files directly")


def restore_model(stored: StoredModel) -> Tagger:
    with stored.translate_errors():
        version = stored.header["tokens"]["version"]
        if version != FEATURE_VERSION:
            raise ModelError(
                f"{stored.source}: has feature version {version!r}, expected {FEATURE_VERSION}; retrain the tagger"
            )
        return Tagger.from_header(stored.header, restore_learner(stored))


def _unpickle_tagger(content: bytes) -> Tagger:
    return restore_model(parse_model(content, "the pickled tagger"))
