"""Describes a topic model: a one-line summary, JSON records and an HTML page."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

import numpy as np

from leveret.io.atomic import PathLike
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.corpus import DocumentChunk
from leveret.topics.evaluation import find_top_words
from leveret.topics.model import Topics, align_chunks, iter_proportions

_PAGE_WORDS_PER_TOPIC = 25
_PAGE_DOCUMENTS_PER_TOPIC = 5


class TopicDescription(TypedDict):
    """The keys are those of `leveret topics show --json`."""

    topic: int
    share: float  # the topic's proportion of the corpus
    coherence: float | None
    words: list[str | int]
    probabilities: list[float]


class _TopDocument(NamedTuple):
    proportion: float
    document_index: int
    caption: str


def format_summary(model: Topics) -> str:
    stats = model.stats
    fields = [
        f"{model.matrix.topic_count:,} topics of {model.matrix.word_count:,} words",
        f"{stats.document_count:,} documents",
        f"{stats.pass_count:,} passes of {model.settings.method}",
    ]
    if stats.perplexity is not None:
        fields.append(f"held-out perplexity {stats.perplexity:,.1f}")
    if stats.coherence is not None:
        fields.append(f"coherence (NPMI) {stats.coherence:.3f}")
    if model.settings.learn_priors:
        fields.append(f"priors {model.doc_topic_prior.mean():.3g} (mean) and {model.topic_word_prior:.3g}")
    return ", ".join(fields)


def describe_topics(model: Topics, word_count: int) -> list[TopicDescription]:
    matrix, words, coherences = model.matrix, model.get_words(), model.stats.coherences
    totals = matrix.compute_totals()[: matrix.topic_count]
    token_counts = (totals - matrix.word_count * model.topic_word_prior).clip(1e-9)
    proportions = token_counts / token_counts.sum()
    return [
        {
            "topic": topic,
            "share": float(proportions[topic]),
            "coherence": coherences[topic] if coherences else None,
            "words": [words[word_id] for word_id in word_ids],
            "probabilities": (matrix.weights[word_ids, topic] * matrix.scales[topic]).tolist(),
        }
        for topic, word_ids in enumerate(find_top_words(matrix, word_count).tolist())
    ]


def write_html(
    path: PathLike, model: Topics, source_name: str, chunks: Iterable[DocumentChunk], threads: ThreadExecutor
) -> None:
    from leveret.reporting.pages import write_page  # noqa: PLC0415 (start-up time)

    top_documents = _find_top_documents(model, chunks, threads)
    write_page(
        path,
        "topics.html",
        f"Topics of {source_name}",
        summary=format_summary(model),
        topics=describe_topics(model, _PAGE_WORDS_PER_TOPIC),
        top_documents=top_documents if any(top_documents) else None,
    )


def _find_top_documents(
    model: Topics, chunks: Iterable[DocumentChunk], threads: ThreadExecutor
) -> list[list[_TopDocument]]:
    """Return, for each topic, the non-empty documents with the largest proportions of it."""
    heaps: list[list[_TopDocument]] = [[] for _ in range(model.matrix.topic_count)]
    thresholds = np.zeros(len(heaps))
    chunk_start = 0
    for chunk in align_chunks(model, chunks):
        has_words, block_start = chunk.documents.compute_lengths() > 0, 0
        for proportions in iter_proportions(model, chunk.documents, threads):
            block_end = block_start + len(proportions)
            is_candidate = (proportions > thresholds) & has_words[block_start:block_end, None]
            for row, topic in np.argwhere(is_candidate).tolist():
                heap, index = heaps[topic], block_start + row
                caption = chunk.captions[index] if chunk.captions else ""
                push = heapq.heappush if len(heap) < _PAGE_DOCUMENTS_PER_TOPIC else heapq.heappushpop
                push(heap, _TopDocument(float(proportions[row, topic]), chunk_start + index, caption))
                if len(heap) == _PAGE_DOCUMENTS_PER_TOPIC:
                    thresholds[topic] = heap[0].proportion
            block_start = block_end
        chunk_start += len(chunk.documents)
    return [sorted(heap, reverse=True) for heap in heaps]
