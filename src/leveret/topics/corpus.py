"""A corpus: its documents in input order, in memory or spilled to disk, and its filtered vocabulary."""

import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from leveret.data.tokenizer import Tokenizer
from leveret.data.vocabulary import Vocabulary
from leveret.errors import DataError, SettingsError
from leveret.io.spill import SpillStore
from leveret.reporting.progress import Progress
from leveret.topics.kernels.documents import Documents
from leveret.topics.settings import WordLimits
from leveret.topics.stop_words import ENGLISH_STOP_WORDS

# Selects the default vocabulary filters.
type CorpusKind = Literal[
    "text",  # all filters
    "tokens",  # tokenized by the user, so numbers and single letters are kept
    "counts",  # no filter
]

MEMORY_LIMIT_BYTES = 128 * 2**20  # per spill store
BYTES_PER_ENTRY = 8
_DEFAULT_MAX_WORDS = 100_000
# The default document frequency limits do not apply to a small vocabulary or corpus.
_MAX_UNFILTERED_WORDS = 1000
_MIN_FILTERED_DOCUMENTS = 20
_FIRST_IDEOGRAPH = "\u3400"


class DocumentChunk(NamedTuple):
    """Consecutive documents, as a reader produces them."""

    documents: Documents
    kind: CorpusKind
    vocabulary: Vocabulary | None = None  # defines the word ids; None for a matrix with unnamed columns
    captions: Sequence[str] = ()  # a short description of each document


class Corpus:
    """Reads `chunks` once, and stores them for any number of passes.

    To continue a stream, pass the model's words as `known_words`. They keep their ids, and the default
    document frequency limits are off, because the frequencies in one part of a stream are not representative.
    """

    def __init__(
        self,
        chunks: Iterable[DocumentChunk],
        limits: WordLimits,
        progress: Progress,
        *,
        known_words: Vocabulary | None = None,
        keep_captions: bool = False,
    ) -> None:
        self.document_count = 0
        self.kind: CorpusKind = "counts"
        self.vocabulary: Vocabulary | None = None
        self.frequencies: np.ndarray = np.zeros(0)  # tokens per word
        self._document_frequencies: np.ndarray = np.zeros(0, np.int64)
        self._store: SpillStore[tuple[Documents, list[str]]] = create_spill_store()
        self._filtered_ids: np.ndarray | None = None  # by stored word id; -1 if the word is excluded
        self._read_chunks(chunks, progress, known_words, keep_captions=keep_captions)
        if self.vocabulary is None:
            if limits.has_explicit_options:
                raise SettingsError(
                    "`stop_words`, `min_documents`, `max_share` and `max_words` are not supported with a "
                    "matrix; filter the words when you build it"
                )
        elif self.kind != "counts" or limits.has_explicit_options:
            word_ids = self._select_words(self.vocabulary.get_words(), limits, known_words)
            self._filter_vocabulary(self.vocabulary, word_ids)
        self.entry_count = int(self._document_frequencies.sum())

    def __iter__(self) -> Iterator[DocumentChunk]:
        return map(self.get_chunk, self.chunk_indices)

    @property
    def chunk_indices(self) -> range:
        return range(len(self._store))

    @property
    def word_count(self) -> int:
        return len(self.frequencies)

    def get_chunk(self, index: int) -> DocumentChunk:
        documents, captions = self._store[index]
        if self._filtered_ids is None:
            documents = documents.extend_vocabulary(self.word_count)
        else:
            documents = documents.remap_words(self._filtered_ids, self.word_count)
        return DocumentChunk(documents, self.kind, self.vocabulary, captions)

    def check_not_empty(self, source: str = "") -> None:
        if not self.document_count:
            raise DataError("the corpus has no documents", source)
        if not self.frequencies.any():
            raise DataError(
                "the corpus has no words after filtering; check the input, `stop_words`, `min_documents` and "
                "`max_share`",
                source,
            )

    def _read_chunks(
        self,
        chunks: Iterable[DocumentChunk],
        progress: Progress,
        known_words: Vocabulary | None,
        *,
        keep_captions: bool,
    ) -> None:
        vocabulary = Vocabulary()
        if known_words is not None:
            vocabulary.encode_vocabulary(known_words)
        frequencies, document_frequencies = self.frequencies, self._document_frequencies
        word_count = 0
        progress.start("reading")
        for chunk in remap_chunks(chunks, vocabulary, grow=True):
            documents = chunk.documents
            word_count = documents.word_count
            if word_count > len(frequencies):
                frequencies = np.pad(frequencies, (0, word_count))
                document_frequencies = np.pad(document_frequencies, (0, word_count))
            documents.add_word_totals(frequencies, document_frequencies)
            captions = list(chunk.captions) if keep_captions else []
            byte_count = BYTES_PER_ENTRY * documents.entry_count + sum(map(len, captions))
            self._store.append((documents, captions), byte_count)
            self.document_count += len(documents)
            self.kind, self.vocabulary = chunk.kind, chunk.vocabulary
            progress.update(self.document_count)
        self.frequencies = frequencies[:word_count]
        self._document_frequencies = document_frequencies[:word_count]

    def _select_words(
        self, words: list[str], limits: WordLimits, known_words: Vocabulary | None
    ) -> np.ndarray:
        """Return the ids of the known words and of those that pass the filters, in ascending order."""
        is_counts, is_text = self.kind == "counts", self.kind == "text"
        default_min_documents, default_max_fraction = 0, math.inf
        is_large = len(words) > _MAX_UNFILTERED_WORDS and self.document_count >= _MIN_FILTERED_DOCUMENTS
        if is_large and not is_counts and known_words is None:
            default_min_documents, default_max_fraction = (5 if self.document_count >= 1000 else 2), 0.5
        min_documents = limits.min_documents or default_min_documents
        max_documents = (limits.max_share or default_max_fraction) * self.document_count
        max_words = limits.max_words or (len(words) if is_counts else _DEFAULT_MAX_WORDS)
        default_stop_words = () if is_counts else ENGLISH_STOP_WORDS
        stop_words = set(default_stop_words if limits.stop_words is None else limits.stop_words)
        if is_text:
            stop_words = set(Tokenizer()(" ".join(stop_words)))

        known_count = len(known_words or ())
        frequencies = self._document_frequencies[known_count:]
        candidates = known_count + np.flatnonzero(
            (min_documents <= frequencies) & (frequencies <= max_documents)
        )
        eligible = [
            word_id
            for word_id in candidates.tolist()
            if words[word_id] not in stop_words and (not is_text or _is_word(words[word_id]))
        ]
        capacity = max(max_words - known_count, 0)
        most_frequent = np.argsort(-self.frequencies[eligible], kind="stable")[:capacity]
        return np.append(np.arange(known_count), np.array(eligible, np.int64)[np.sort(most_frequent)])

    def _filter_vocabulary(self, vocabulary: Vocabulary, word_ids: np.ndarray) -> None:
        text, offsets = vocabulary.to_arrays()
        self.vocabulary = Vocabulary()
        self._filtered_ids = np.full(len(vocabulary), -1, np.int32)
        self._filtered_ids[word_ids] = self.vocabulary.encode_ranges(
            text, offsets[word_ids], offsets[word_ids + 1]
        )
        self.frequencies = self.frequencies[word_ids]
        self._document_frequencies = self._document_frequencies[word_ids]


def create_spill_store[Item]() -> SpillStore[Item]:
    return SpillStore(pickle, MEMORY_LIMIT_BYTES)


def remap_chunks(
    chunks: Iterable[DocumentChunk], vocabulary: Vocabulary, *, grow: bool
) -> Iterator[DocumentChunk]:
    """Convert word ids to those of `vocabulary`. Unknown words are added to it if `grow`, and else dropped."""
    previous_vocabulary = None
    for chunk in chunks:
        if chunk.vocabulary is None:
            yield chunk
            continue
        if chunk.vocabulary is not previous_vocabulary:
            previous_vocabulary = chunk.vocabulary
            new_ids = vocabulary.encode_vocabulary(chunk.vocabulary, grow=grow)
        yield chunk._replace(
            documents=chunk.documents.remap_words(new_ids, len(vocabulary)), vocabulary=vocabulary
        )


def _is_word(token: str) -> bool:
    """Numbers are not words, nor are single characters other than ideographs."""
    return not token.isdecimal() and (len(token) > 1 or token >= _FIRST_IDEOGRAPH)
