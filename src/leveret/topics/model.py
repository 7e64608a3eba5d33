"""A trained topic model, and its file format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from leveret.data.vocabulary import Vocabulary, unpack_vocabulary
from leveret.errors import DataError, ModelError, SettingsError
from leveret.io.atomic import PathLike
from leveret.io.model_file import StoredModel, read_model, write_model
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.corpus import DocumentChunk, remap_chunks
from leveret.topics.evaluation import (
    DocumentCompletion,
    compute_shard_size,
    find_top_words,
    infer_proportions,
)
from leveret.topics.inputs import DocumentsLike, DocumentSource, read_documents, resolve_documents
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows
from leveret.topics.settings import TopicSettings

KIND = "topics"


@dataclass(frozen=True)
class TrainingStats:
    """Counters and quality scores from the training of a topic model.

    Attributes
    ----------
    document_count : int
        Number of documents that the model learned from.
    pass_count : int
        Number of passes, or of sweeps for Gibbs sampling.
    step_count : int
        Number of variational steps; 0 for the other methods.
    perplexity : float or None
        Perplexity of the held-out documents, before the last pass learned from them.
    coherences : tuple of float
        Coherence (NPMI) of each topic; empty if it was not computed.
    """

    document_count: int
    pass_count: int
    step_count: int = 0
    perplexity: float | None = None
    coherences: tuple[float, ...] = ()

    @property
    def coherence(self) -> float | None:
        """The mean coherence of the topics."""
        return float(np.mean(self.coherences)) if self.coherences else None

    def to_header(self) -> dict[str, Any]:
        return {
            "documents": self.document_count,
            "passes": self.pass_count,
            "steps": self.step_count,
            "perplexity": self.perplexity,
            "coherences": list(self.coherences),
        }

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        return cls(
            document_count=header["documents"],
            pass_count=header["passes"],
            step_count=header["steps"],
            perplexity=header["perplexity"],
            coherences=tuple(map(float, header["coherences"])),
        )


@dataclass(repr=False, eq=False)
class Topics:
    """A trained topic model, as `leveret.load` returns it. It does not need scikit-learn.

    To continue training a saved model, open it with `TopicModel.load` instead.

    Parameters
    ----------
    matrix : TopicWordMatrix
        The expected counts plus the prior, with one row per word.
    topic_word_prior : float
        The Dirichlet prior of a topic's words, as learned or as set.
    vocabulary : Vocabulary or None
        The words, in the order of the matrix's rows; None if the model was trained on a matrix.
    settings : TopicSettings
        The hyperparameters of training.
    stats : TrainingStats
        Counters, held-out perplexity and coherence.

    Attributes
    ----------
    components_ : ndarray of shape (n_topics, n_words)
        The expected counts plus the prior.
    doc_topic_prior : ndarray of shape (n_topics,)
        The Dirichlet prior of a document's topics.

    Examples
    --------
    >>> from pathlib import Path
    >>> import leveret
    >>> texts = Path("examples/articles.txt").read_text().splitlines()
    >>> leveret.TopicModel(n_components=4).fit(texts).save("articles.model")
    >>> topics = leveret.load("articles.model")
    >>> topics
    <Topics: 4 topics of 48 words>
    >>> topics.transform(["Rain and wind stopped the match"]).shape
    (1, 4)
    >>> topics.count_unknown(["rain zebra"]).tolist()
    [1.0]
    """

    matrix: TopicWordMatrix
    topic_word_prior: float
    vocabulary: Vocabulary | None
    settings: TopicSettings
    stats: TrainingStats

    def __repr__(self) -> str:
        return f"<Topics: {self.matrix.topic_count:,} topics of {self.matrix.word_count:,} words>"

    @property
    def components_(self) -> np.ndarray:
        return self.matrix.weights[:, : self.matrix.topic_count].T

    @property
    def doc_topic_prior(self) -> np.ndarray:
        return self.matrix.priors[: self.matrix.topic_count].copy()

    def get_words(self) -> list[str] | list[int]:
        """Return the word of each column of `components_`, or its index if the model was trained on a matrix."""
        return list(range(self.matrix.word_count)) if self.vocabulary is None else self.vocabulary.get_words()

    def top_words(self, count: int = 10) -> list[list[str | int]]:
        """Return each topic's most probable words.

        Parameters
        ----------
        count : int, default=10
            Number of words per topic.

        Returns
        -------
        list of list of str or int
            One list per topic, most probable first. Column indices if the model was trained on a matrix.
        """
        if count < 1:
            raise SettingsError(f"`count` must be at least 1, got {count!r}")
        words = self.get_words()
        return [
            [words[word_id] for word_id in topic] for topic in find_top_words(self.matrix, count).tolist()
        ]

    def transform(self, data: DocumentsLike, threads: int | None = None) -> np.ndarray:
        """Infer each document's topic proportions. Unknown words are skipped.

        Parameters
        ----------
        data : matrix of counts, iterable of str, or iterable of lists of str
            The documents.
        threads : int, optional
            Number of threads; all cores by default. The result does not depend on it.

        Returns
        -------
        ndarray of shape (n_documents, n_topics)
            Rows sum to 1. A document without known words gets the prior mean.
        """
        return transform_documents(self, resolve_documents(data), ThreadExecutor(threads))

    def count_unknown(self, data: DocumentsLike) -> np.ndarray:
        """Count the tokens that `transform` skips, stop words included.

        Parameters
        ----------
        data : matrix of counts, iterable of str, or iterable of lists of str
            The documents.

        Returns
        -------
        ndarray of shape (n_documents,)
            The number of unknown tokens in each document.
        """
        return count_unknown_tokens(self, resolve_documents(data))

    def save(self, path: PathLike) -> None:
        """Write a model file for `leveret.load` and `leveret topics`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced atomically.
        """
        write_model(path, KIND, to_header(self), to_arrays(self).items())


def transform_documents(model: Topics, source: DocumentSource, threads: ThreadExecutor) -> np.ndarray:
    blocks = (
        proportions
        for chunk in align_chunks(model, read_documents(source, threads))
        for proportions in iter_proportions(model, chunk.documents, threads)
    )
    return np.concatenate([np.empty((0, model.matrix.topic_count)), *blocks])


def count_unknown_tokens(model: Topics, source: DocumentSource) -> np.ndarray:
    counts = [
        chunk.documents.compute_lengths() - aligned.documents.compute_lengths()
        for chunk in read_documents(source, ThreadExecutor(1))
        for aligned in align_chunks(model, [chunk])
    ]
    return np.concatenate([np.empty(0), *counts])


def score_documents(model: Topics, source: DocumentSource, threads: ThreadExecutor) -> float:
    """Return the mean log likelihood per token by document completion, or NaN if no token is scored."""
    log_likelihood = token_count = 0.0
    for chunk in align_chunks(model, read_documents(source, threads)):
        completion = DocumentCompletion(chunk.documents)
        log_likelihood += completion.compute_log_likelihood(model.matrix, threads)
        token_count += completion.token_count
    return log_likelihood / token_count if token_count else np.nan


def iter_proportions(model: Topics, documents: Documents, threads: ThreadExecutor) -> Iterator[np.ndarray]:
    """Yield the topic proportions in consecutive blocks of rows. `documents` must use the model's word ids."""
    shards = list(documents.iter_slices(compute_shard_size(documents, model.matrix)))
    executor = threads if len(shards) > 1 else ThreadExecutor(1)
    for proportions in executor.map(infer_proportions, shards, model.matrix):
        yield proportions[:, : model.matrix.topic_count]


def align_chunks(model: Topics, chunks: Iterable[DocumentChunk]) -> Iterator[DocumentChunk]:
    """Convert the chunks to the model's word ids, and drop unknown words."""
    for chunk in chunks if model.vocabulary is None else remap_chunks(chunks, model.vocabulary, grow=False):
        check_vocabulary(model, chunk.vocabulary, chunk.documents.word_count)
        yield chunk


def check_vocabulary(model: Topics, vocabulary: Vocabulary | None, column_count: int) -> None:
    """Raise unless the model can read documents with this vocabulary, or a matrix with `column_count` columns."""
    if vocabulary is not None and model.vocabulary is None:
        raise DataError("the model was trained on a matrix and has no vocabulary; pass a matrix of counts")
    if vocabulary is None and column_count != model.matrix.word_count:
        raise DataError(
            f"the matrix has {column_count:,} columns, but the model has {model.matrix.word_count:,} words"
        )


def extend_matrix(model: Topics, word_count: int) -> TopicWordMatrix:
    """Return a copy of the model's matrix with at least `word_count` rows. New rows hold the prior."""
    old_count = model.matrix.word_count
    weights = allocate_rows(max(word_count, old_count), model.matrix.topic_count)
    weights[:old_count] = model.matrix.weights
    weights[old_count:] = model.topic_word_prior
    return TopicWordMatrix(weights, model.doc_topic_prior)


def to_header(model: Topics) -> dict[str, Any]:
    return {
        "settings": model.settings.to_header(),
        "record": model.stats.to_header(),
        "topic_word_prior": model.topic_word_prior,
    }


def from_header(header: dict[str, Any]) -> tuple[TopicSettings, TrainingStats, float]:
    """Return the settings, the statistics and the topic-word prior."""
    return (
        TopicSettings.from_header(header["settings"]),
        TrainingStats.from_header(header["record"]),
        float(header["topic_word_prior"]),
    )


def to_arrays(model: Topics) -> dict[str, np.ndarray]:
    arrays = {"counts": model.components_.T, "doc_topic_prior": model.doc_topic_prior}
    if model.vocabulary is not None:
        arrays["words"], arrays["word_offsets"] = model.vocabulary.to_arrays()
    return arrays


def load_topics(path: PathLike) -> Topics:
    stored = read_model(path)
    if stored.kind != KIND:
        raise ModelError(f"{path}: expected a topic model, got a model of kind {stored.kind!r}")
    with stored.translate_errors():
        return restore_model(stored)


def restore_model(stored: StoredModel) -> Topics:
    """Build the model from its file. Call it within `stored.translate_errors()`."""
    settings, stats, word_prior = from_header(stored.header)
    arrays, topic_count = stored.arrays, settings.topics
    counts, priors = arrays["counts"], arrays["doc_topic_prior"]
    vocabulary = unpack_vocabulary(arrays["words"], arrays["word_offsets"]) if "words" in arrays else None
    expected_shape = len(counts if vocabulary is None else vocabulary), topic_count
    if counts.shape != expected_shape:
        raise ValueError(f"counts has shape {counts.shape}, expected {expected_shape}")
    if len(priors) != topic_count or len(stats.coherences) not in (0, topic_count):
        raise ValueError(f"doc_topic_prior and coherences must have {topic_count} values")
    if not all(0 < np.min(values) <= np.max(values) < 1e30 for values in (counts, priors, word_prior)):
        raise ValueError("counts and priors must be positive and finite")
    weights = allocate_rows(len(counts), topic_count)
    weights[:, :topic_count] = counts
    return Topics(
        TopicWordMatrix(weights, priors).normalize_topics(), word_prior, vocabulary, settings, stats
    )
