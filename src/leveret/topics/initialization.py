"""The initial topics."""

import numpy as np

from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.similarity import compute_similarities
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows
from leveret.topics.settings import TopicSettings

_SEED_FRACTION = 0.15  # of the initial counts, taken from the seed documents
_CANDIDATES_PER_TOPIC = 12
_MAX_CANDIDATES = 400


def get_sample_size(topic_count: int) -> int:
    """Return the number of random documents that `initialize_topics` can use."""
    return max(min(_CANDIDATES_PER_TOPIC * topic_count, _MAX_CANDIDATES), topic_count)


def initialize_topics(
    sample: Documents, frequencies: np.ndarray, settings: TopicSettings, smoothing: float
) -> TopicWordMatrix:
    """Split each word's frequency evenly among the topics, with each topic biased toward one seed document.

    This saves the passes that randomly initialized topics need to separate.
    """
    topic_count = settings.topics
    rng = np.random.default_rng([settings.seed, 1])
    order = rng.permutation(np.flatnonzero(sample.compute_lengths()))
    candidates = sample.take_rows(order[: min(get_sample_size(topic_count), _MAX_CANDIDATES)])
    selected = order[_select_representatives(candidates, topic_count)]
    seeds = sample.take_rows(np.resize(np.append(selected, order[~np.isin(order, selected)]), topic_count))
    entry_topics = seeds.get_row_indices()
    biases = seeds.counts * rng.uniform(0.5, 1.5, seeds.entry_count)  # breaks ties between equal documents
    biases *= (_SEED_FRACTION * frequencies.sum() / topic_count / np.bincount(entry_topics, biases))[
        entry_topics
    ]
    uniform = (1 - _SEED_FRACTION) * frequencies
    scale = frequencies / np.maximum(uniform + np.bincount(seeds.words, biases, len(frequencies)), 1e-30)
    base_counts = settings.topic_word_prior + smoothing + uniform * scale / topic_count
    weights = allocate_rows(len(frequencies), topic_count)
    weights[:] = base_counts.astype(np.float32)[:, None]
    np.add.at(weights, (seeds.words, entry_topics), (biases * scale[seeds.words]).astype(np.float32))
    return TopicWordMatrix(weights, np.full(topic_count, settings.doc_topic_prior))


def _select_representatives(documents: Documents, max_count: int) -> list[int]:
    """Greedy facility location: each selected document is the most similar to those not yet covered.

    Random seed documents would often start two topics on one subject, and leave another topic to cover two.
    """
    marginal_gains = compute_similarities(documents)
    selected = []
    for _ in range(min(max_count, len(documents) // 4)):
        selected.append(int(marginal_gains.sum(1).argmax()))
        marginal_gains -= marginal_gains[selected[-1]].copy()
        np.maximum(marginal_gains, 0, out=marginal_gains)
    return list(dict.fromkeys(selected))
