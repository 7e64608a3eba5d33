"""The options of topic models."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Self

from leveret.errors import SettingsError
from leveret.options import ValidatedConfig, option

MethodName = Literal["em", "gibbs", "variational"]

MAX_TOPICS = 10_000
_VARIATIONAL_OPTIONS = ("minibatch", "learning_rate", "learning_offset", "learning_decay", "total_documents")


@dataclass(frozen=True)
class TopicSettings(ValidatedConfig):
    """The hyperparameters of a topic model and of its training."""

    topics: int = option(20, "The number of topics.", topic=None, minimum=1, maximum=MAX_TOPICS)
    method: MethodName = option("em", "The inference algorithm. Online EM is the fastest and fits best.")
    doc_topic_prior: float = option(
        0.1,
        "Dirichlet prior (alpha); lower gives fewer topics per document.",
        topic="topics",
        minimum=1e-6,
        maximum=1000,
    )
    topic_word_prior: float = option(
        0.01,
        "Dirichlet prior (beta); lower gives fewer words per topic.",
        topic="topics",
        minimum=1e-6,
        maximum=1000,
    )
    learn_priors: bool = option(
        False, "Fit both priors to the corpus, starting from the values given.", topic="topics"
    )
    passes: int | None = option(
        None, "Passes over the corpus.  [default: until held-out perplexity stops improving]", minimum=1
    )
    holdout: float = option(
        0.1,
        "Fraction of documents, 1,000 at most, held out for validation until the last pass.",
        topic="topics",
        minimum=0,
        maximum=0.5,
    )
    seed: int = option(0, "Random seed; fixes the result for any thread count.", minimum=0, maximum=2**64 - 1)
    minibatch: int | None = option(None, "Variational: documents per step.", topic="topics", minimum=1)
    learning_rate: float | None = option(
        None,
        "Variational: step t has size rate × (offset + t)^-decay.  [default: 1]",
        topic="topics",
        greater_than=0,
    )
    learning_offset: float | None = option(
        None, "Variational: the offset in `learning_rate`.  [default: 10]", topic="topics", minimum=0
    )
    learning_decay: float | None = option(
        None,
        "Variational: the decay in `learning_rate`.  [default: 0.7]",
        topic="topics",
        minimum=0,
        maximum=1,
    )
    total_documents: float | None = option(
        None,
        "Variational: the size of the corpus that a stream is sampled from.",
        topic=None,
        greater_than=0,
        maximum=1e15,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _VARIATIONAL_OPTIONS:
            value = getattr(self, name)
            if self.method != "variational" and value is not None:
                raise SettingsError(
                    f"`{name}={value!r}` requires `method='variational'`, got `method={self.method!r}`"
                )

    def to_header(self) -> dict[str, Any]:
        """Return the settings as stored in model files. The keys are part of the file format."""
        return {
            "topics": self.topics,
            "method": self.method,
            "doc_topic_prior": self.doc_topic_prior,
            "topic_word_prior": self.topic_word_prior,
            "learn_priors": self.learn_priors,
            "passes": self.passes,
            "holdout": self.holdout,
            "seed": self.seed,
            "minibatch": self.minibatch,
            "learning_rate": self.learning_rate,
            "learning_offset": self.learning_offset,
            "learning_decay": self.learning_decay,
            "total_documents": self.total_documents,
        }

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        return cls(
            topics=header["topics"],
            method=header["method"],
            doc_topic_prior=header["doc_topic_prior"],
            topic_word_prior=header["topic_word_prior"],
            learn_priors=header["learn_priors"],
            passes=header["passes"],
            holdout=header["holdout"],
            seed=header["seed"],
            minibatch=header["minibatch"],
            learning_rate=header["learning_rate"],
            learning_offset=header["learning_offset"],
            learning_decay=header["learning_decay"],
            total_documents=header["total_documents"],
        )


@dataclass(frozen=True)
class WordLimits(ValidatedConfig):
    """Vocabulary filters. The default for a None value depends on the kind and the size of the corpus."""

    stop_words: tuple[str, ...] | None = option(None, "Words to exclude.", topic=None)
    min_documents: int | None = option(
        None,
        "Exclude words that occur in fewer documents (min_df).  [default: up to 5]",
        topic="topics",
        minimum=1,
    )
    max_share: float | None = option(
        None,
        "Exclude words that occur in a larger fraction of the documents (max_df).  [default: 0.5]",
        topic="topics",
        greater_than=0,
        maximum=1,
    )
    max_words: int | None = option(
        None,
        "Keep at most this many of the most frequent words.  [default: 100000]",
        topic="topics",
        minimum=1,
    )

    @property
    def has_explicit_options(self) -> bool:
        return any(value is not None for value in dataclasses.astuple(self))
