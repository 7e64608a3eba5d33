"""Latent Dirichlet allocation as a scikit-learn transformer."""

import copy
import numbers
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from leveret.data.source import Matrix
from leveret.data.sparse_matrices import validate_sparse_matrix
from leveret.data.vocabulary import Vocabulary
from leveret.errors import SettingsError
from leveret.io.atomic import PathLike
from leveret.parallel.config import ExecutorConfig
from leveret.parallel.executor import ThreadExecutor, resolve_n_jobs
from leveret.reporting.progress import Progress
from leveret.topics.corpus import Corpus
from leveret.topics.inputs import DocumentsLike, DocumentSource, read_documents, resolve_documents
from leveret.topics.model import (
    Topics,
    count_unknown_tokens,
    iter_proportions,
    load_topics,
    score_documents,
    transform_documents,
)
from leveret.topics.settings import MethodName, TopicSettings, WordLimits
from leveret.topics.stop_words import ENGLISH_STOP_WORDS
from leveret.topics.training import METHODS, train_topics, update_topics

# Each parameter that is stored in the model, and its name in `TopicSettings`.
_SETTING_BY_PARAMETER = {
    "n_components": "topics",
    "doc_topic_prior": "doc_topic_prior",
    "topic_word_prior": "topic_word_prior",
    "method": "method",
    "max_iter": "passes",
    "random_state": "seed",
    "learn_priors": "learn_priors",
    "holdout": "holdout",
    "minibatch": "minibatch",
    "learning_rate": "learning_rate",
    "learning_offset": "learning_offset",
    "learning_decay": "learning_decay",
}
_FIRST_PARTIAL_FIT_INTERVALS = 3  # validation intervals: 3 passes, or 30 Gibbs sweeps


@dataclass(eq=False, repr=False)
class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Latent Dirichlet allocation: learns topics, and transforms documents to their topic proportions.

    `X` is a matrix of counts, an iterable of strings, or an iterable of lists of words.

    Parameters
    ----------
    n_components : int, default=20
        Number of topics, at most 10,000.
    doc_topic_prior : float or None, default=0.1
        Dirichlet prior (alpha) of a document's topics. Lower gives fewer topics per document. None means 0.1.
    topic_word_prior : float or None, default=0.01
        Dirichlet prior (beta) of a topic's words. Lower gives fewer words per topic. None means 0.01.
    method : {"em", "gibbs", "variational"}, default="em"
        Online EM, uncollapsed Gibbs sampling, or online variational Bayes.
    max_iter : int, optional
        Number of passes. By default, training stops when held-out perplexity stops improving.
    n_jobs : int, optional
        Number of threads; None and -1 mean all cores. The result does not depend on it.
    random_state : int, RandomState or None, default=0
        The random seed, or a generator to draw it from.
    learn_priors : bool, default=False
        Fit one document prior per topic and one prior for all words, starting from the values above.
    holdout : float, default=0.1
        Fraction of the documents, 1,000 at most, held out for validation until the last pass.
    stop_words : "english" or collection of str, optional
        Words to exclude; "english" by default. This and the next three are not supported with a matrix.
    min_documents : int, optional
        Exclude words that occur in fewer documents. By default 5 from 1,000 documents on, and otherwise 2.
    max_share : float, optional
        Exclude words that occur in a larger fraction of the documents; 0.5 by default. This default and that
        of `min_documents` apply only with at least 20 documents and over 1,000 distinct words.
    max_words : int, optional
        Keep at most this many of the most frequent words; 100,000 by default.
    minibatch : int, optional
        Documents per step; about 1/16 of the corpus by default. This and the next three require
        `method="variational"`.
    learning_rate : float, optional
        Step t has size `learning_rate * (learning_offset + t) ** -learning_decay`; 1 by default.
    learning_offset : float, optional
        10 by default.
    learning_decay : float, optional
        0.7 by default.
    verbose : bool, default=False
        Print progress.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_words)
        The expected counts plus the prior.
    words_ : list of str or list of int
        The word of each column of `components_`, or its index if `X` was a matrix.
    n_iter_ : int
        Number of passes made.
    perplexity_ : float or None
        Perplexity of the held-out documents; None without a holdout.
    coherence_ : float or None
        Mean NPMI of each topic's ten top words; None after an incremental update.
    doc_topic_prior_ : ndarray of shape (n_components,)
        The prior of a document's topics, as set or as learned.
    topic_word_prior_ : float
        The prior of a topic's words, as set or as learned.
    model_ : Topics
        The trained model, as `leveret.load` returns it.

    Examples
    --------
    >>> from pathlib import Path
    >>> import leveret
    >>> texts = Path("examples/articles.txt").read_text().splitlines()
    >>> model = leveret.TopicModel(n_components=4).fit(texts)
    >>> model.components_.shape
    (4, 48)
    >>> topic = model.transform(["Rain and wind on the coast"]).argmax()
    >>> "storm" in model.top_words(5)[topic]
    True
    """

    n_components: int = TopicSettings.topics
    doc_topic_prior: float | None = TopicSettings.doc_topic_prior
    topic_word_prior: float | None = TopicSettings.topic_word_prior
    method: MethodName = TopicSettings.method
    max_iter: int | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = TopicSettings.seed
    _: KW_ONLY
    learn_priors: bool = TopicSettings.learn_priors
    holdout: float = TopicSettings.holdout
    stop_words: Literal["english"] | Collection[str] | None = None
    min_documents: int | None = None
    max_share: float | None = None
    max_words: int | None = None
    minibatch: int | None = None
    learning_rate: float | None = None
    learning_offset: float | None = None
    learning_decay: float | None = None
    verbose: bool = False

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a saved topic model as a fitted estimator.

        The file does not store `n_jobs`, `verbose`, the vocabulary filters or a data frame's column names.

        Parameters
        ----------
        path : str or path-like
            A file written by `save`, `leveret topics train` or `leveret vw --lda`.

        Returns
        -------
        TopicModel
            An estimator with the model's parameters. `partial_fit` continues its training.

        Examples
        --------
        >>> import leveret
        >>> leveret.TopicModel(n_components=2).fit(["cat dog", "rain snow"]).save("small.model")
        >>> leveret.TopicModel.load("small.model").partial_fit(["cat fish"]).words_
        ['cat', 'dog', 'rain', 'snow', 'fish']
        """
        model = load_topics(path)
        estimator = cls(
            **{name: getattr(model.settings, setting) for name, setting in _SETTING_BY_PARAMETER.items()}
        )
        estimator._set_fitted_attributes(model)
        if model.vocabulary is None:
            estimator.n_features_in_ = model.matrix.word_count
        return estimator

    def fit(self, X: DocumentsLike, y: object = None, *, client: object | None = None) -> Self:
        """Learn topics from documents.

        Parameters
        ----------
        X : matrix of counts, iterable of str, or iterable of lists of str
            The documents. They are read once, so a generator works.
        y : ignored
            Present for compatibility with scikit-learn.
        client : distributed.Client, optional
            Train on the workers of this Dask client.

        Returns
        -------
        TopicModel
            This estimator.
        """
        self._train_model(X, self._create_settings(), client=client)
        return self

    def fit_transform(self, X: DocumentsLike, y: object = None) -> np.ndarray:
        """Learn topics from documents, and return their topic proportions.

        Parameters
        ----------
        X : matrix of counts, iterable of str, or iterable of lists of str
            The documents. They are read and tokenized once, so a generator works.
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            Rows sum to 1.
        """
        corpus = self._train_model(X, self._create_settings())
        threads = self._create_executor()
        blocks = [
            block for chunk in corpus for block in iter_proportions(self.model_, chunk.documents, threads)
        ]
        return np.concatenate(blocks, dtype=np.float64)

    def partial_fit(self, X: DocumentsLike, y: object = None) -> Self:
        """Update the topics with one pass over more documents. New words are added to the vocabulary.

        The first call on an unfitted estimator makes `max_iter` passes: by default 3, or 30 Gibbs sweeps.

        Parameters
        ----------
        X : matrix of counts, iterable of str, or iterable of lists of str
            The documents. Every call copies the topics, so pass hundreds at a time.
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        TopicModel
            This estimator.
        """
        if not self.__sklearn_is_fitted__():
            settings = self._create_settings()
            passes = (
                self.max_iter or _FIRST_PARTIAL_FIT_INTERVALS * METHODS[settings.method].passes_per_validation
            )
            self._train_model(X, copy.replace(settings, passes=passes, holdout=0), known_words=Vocabulary())
            return self
        threads = self._create_executor()
        chunks = read_documents(self._validate_documents(X, reset=False), threads)
        corpus = Corpus(
            chunks, self._create_word_limits(), Progress(quiet=True), known_words=self.model_.vocabulary
        )
        self._set_fitted_attributes(update_topics(self.model_, corpus, threads))
        return self

    def transform(self, X: DocumentsLike) -> np.ndarray:
        """Infer each document's topic proportions. Unknown words are skipped.

        Parameters
        ----------
        X : matrix of counts, iterable of str, or iterable of lists of str
            The documents.

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            Rows sum to 1. A document without known words gets the prior mean.
        """
        return transform_documents(
            self._get_model(), self._validate_documents(X, reset=False), self._create_executor()
        )

    def count_unknown(self, X: DocumentsLike) -> np.ndarray:
        """Count the tokens that `transform` skips, stop words included.

        Parameters
        ----------
        X : matrix of counts, iterable of str, or iterable of lists of str
            The documents.

        Returns
        -------
        ndarray of shape (n_documents,)
            The number of unknown tokens in each document.
        """
        return count_unknown_tokens(self._get_model(), self._validate_documents(X, reset=False))

    def score(self, X: DocumentsLike, y: object = None) -> float:
        """Score a random half of each document's tokens, given the other half.

        Parameters
        ----------
        X : matrix of counts, iterable of str, or iterable of lists of str
            The documents.
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        float
            The mean log likelihood per token; higher is better. NaN if there is no token to score.
        """
        return score_documents(
            self._get_model(), self._validate_documents(X, reset=False), self._create_executor()
        )

    def perplexity(self, X: DocumentsLike) -> float:
        """Compute the perplexity of documents.

        Parameters
        ----------
        X : matrix of counts, iterable of str, or iterable of lists of str
            The documents.

        Returns
        -------
        float
            `exp(-score(X))`; lower is better.
        """
        return float(np.exp(-self.score(X)))

    def top_words(
        self, count: int = 10, names: Sequence[str] | np.ndarray | None = None
    ) -> list[list[str | int]]:
        """Return each topic's most probable words.

        Parameters
        ----------
        count : int, default=10
            Number of words per topic.
        names : sequence of str, optional
            The word of each column, if `X` was a matrix. By default a data frame's column names, or else the
            column indices.

        Returns
        -------
        list of list of str or int
            One list per topic, most probable first.
        """
        model = self._get_model()
        if names is None:
            names = getattr(self, "feature_names_in_", None)
        if names is None:
            return model.top_words(count)
        if model.vocabulary is not None:
            raise SettingsError("`names` requires a model that was trained on a matrix")
        if len(names) != model.matrix.word_count:
            raise SettingsError(f"`names` must have {model.matrix.word_count:,} items, got {len(names):,}")
        return [[names[int(column)] for column in topic] for topic in model.top_words(count)]

    def save(self, path: PathLike) -> None:
        """Write a model file for `TopicModel.load`, `leveret.load` and `leveret topics`.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced atomically.
        """
        self._get_model().save(path)

    @property
    def components_(self) -> np.ndarray:
        return self._get_model().components_

    @property
    def words_(self) -> list[str] | list[int]:
        return self._get_model().get_words()

    def _train_model(
        self,
        X: DocumentsLike,
        settings: TopicSettings,
        *,
        known_words: Vocabulary | None = None,
        client: object | None = None,
    ) -> Corpus:
        threads, executor_config = self._create_executor(), ExecutorConfig(client=client)
        with Progress("documents", quiet=not self.verbose) as progress:
            chunks = read_documents(self._validate_documents(X, reset=True), threads)
            corpus = Corpus(chunks, self._create_word_limits(), progress, known_words=known_words)
            model = train_topics(corpus, settings, threads, progress, executor_config=executor_config)
        self._set_fitted_attributes(model)
        return corpus

    def _set_fitted_attributes(self, model: Topics) -> None:
        self.model_ = model
        self.n_iter_ = model.stats.pass_count
        self.perplexity_, self.coherence_ = model.stats.perplexity, model.stats.coherence
        self.doc_topic_prior_, self.topic_word_prior_ = model.doc_topic_prior, model.topic_word_prior
        self._n_features_out = model.matrix.topic_count

    def _get_model(self) -> Topics:
        check_is_fitted(self)
        return self.model_

    def _validate_documents(self, X: DocumentsLike, *, reset: bool) -> DocumentSource:
        source = resolve_documents(X)
        if isinstance(source, Matrix):
            counts = validate_data(
                self, validate_sparse_matrix(source.matrix), reset=reset, accept_sparse="csr"
            )
            check_non_negative(counts, type(self).__name__)
            return Matrix(counts)
        if reset:
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
        return source

    def _create_settings(self) -> TopicSettings:
        values: dict[str, Any] = {
            setting: getattr(self, name) for name, setting in _SETTING_BY_PARAMETER.items()
        }
        if not isinstance(values["seed"], numbers.Integral):
            values["seed"] = check_random_state(self.random_state).randint(2**31)
        return TopicSettings(**{name: value for name, value in values.items() if value is not None})

    def _create_word_limits(self) -> WordLimits:
        stop_words = self.stop_words
        if isinstance(stop_words, str):
            if stop_words != "english":
                raise SettingsError(
                    f"`stop_words` must be 'english' or a collection of words, got {stop_words!r}"
                )
            stop_words = ENGLISH_STOP_WORDS
        return WordLimits(
            None if stop_words is None else tuple(stop_words),
            self.min_documents,
            self.max_share,
            self.max_words,
        )

    def _create_executor(self) -> ThreadExecutor:
        return ThreadExecutor(resolve_n_jobs(self.n_jobs))

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
