"""Reads sentences from CoNLL files or Python lists, and encodes them as batches."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.schema import Targets
from leveret.data.source import Matrix, Records, Source, resolve_source
from leveret.data.streams import check_files_exist
from leveret.errors import DataError
from leveret.online.tagging.conll import ConllColumnSpec, Sentence, Token, read_conll
from leveret.online.tagging.word_features import WordFeatureExtractor

_TOKENS_PER_BATCH = 10_000
_EXHAUSTED: Any = object()
TOKENIZE_HINT = "split text into tokens first"


def resolve_sentence_source(data: object, tags: object = None) -> Source:
    """A sentence is never a string, so strings are paths. With `tags`, a list of them is rejected as sentences."""
    source = resolve_source(
        data, targets=Targets(tags), strings="paths" if tags is None else "records", detect_tables=False
    )
    if source.paths and isinstance(data, list | tuple) and all(isinstance(item, str) for item in data):
        try:
            check_files_exist(source.paths)
        except DataError as error:  # more likely untokenized text than a misspelled path
            hint = f"strings in a list are paths; for sentences, {TOKENIZE_HINT} and pass a list of lists"
            raise DataError(f"{error.message} ({hint})", error.source) from None
    return source


def get_source_name(source: Source) -> str:
    return ", ".join(source.paths) or "the data"


def iter_sentences(
    source: Source, spec: ConllColumnSpec, bad_rows: BadRows | None = None
) -> Iterator[Sentence]:
    """With `bad_rows`, invalid sentences of files are recorded there and skipped."""
    tags = source.targets.labels
    if source.paths:
        if tags is not None:
            raise DataError("a CoNLL file contains its own tags; omit the second argument")
        return _read_files(source.paths, spec, bad_rows)
    if spec.read_tags and tags is None:
        raise DataError("the tags are missing; pass a list of tags for each sentence, or a CoNLL file")
    match source:
        case Records(sentences) | Matrix(sentences):
            return _read_lists(sentences, tags)
        case _:
            raise DataError("a tagger does not read tables; pass CoNLL files or a list of sentences")


def _read_files(
    paths: tuple[str, ...], spec: ConllColumnSpec, bad_rows: BadRows | None
) -> Iterator[Sentence]:
    check_files_exist(paths)
    for path in paths:
        for sentence in read_conll(path, spec, bad_rows):
            if spec.token_column_count is None and sentence.tokens:  # later files must match the first
                spec = copy.replace(spec, token_column_count=count_token_columns(sentence.tokens[0]))
            yield sentence


def _read_lists(sentences: Iterable[Any], tag_lists: Iterable[Any] | None) -> Iterator[Sentence]:
    pairs: Iterable[tuple[Any, Any]] = (
        zip(sentences, itertools.repeat(None))
        if tag_lists is None
        else itertools.zip_longest(sentences, tag_lists, fillvalue=_EXHAUSTED)
    )
    for number, (tokens, tags) in enumerate(pairs, 1):
        if tokens is _EXHAUSTED or tags is _EXHAUSTED:
            shorter = "sentences" if tokens is _EXHAUSTED else "tags"
            raise DataError(
                f"expected one list of tags per sentence, but the {shorter} end after {number - 1:,}"
            )
        if not _is_list_like(tokens):
            raise DataError(
                f"sentence {number:,} must be a list of tokens, got {type(tokens).__name__}; {TOKENIZE_HINT}"
            )
        if tag_lists is not None and not _is_list_like(tags):
            raise DataError(f"the tags of sentence {number:,} must be a list, got {type(tags).__name__}")
        sentence = Sentence(list(tokens), None if tags is None else list(tags))
        if sentence.tags is not None and len(sentence.tags) != len(sentence.tokens):
            raise DataError(
                f"sentence {number:,} has {len(sentence.tokens)} tokens and {len(sentence.tags)} tags"
            )
        yield sentence


def _is_list_like(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | dict)


def count_token_columns(token: Token) -> int:
    return len(token) if isinstance(token, tuple | list) else 1


def encode_batches(
    sentences: Iterable[Sentence], extractor: WordFeatureExtractor
) -> Iterator[tuple[list[Sentence], Batch]]:
    """Yield each batch with its sentences. An empty sentence has no example in the batch."""
    batch_sentences: list[Sentence] = []
    batch = Batch()
    for sentence in sentences:
        batch_sentences.append(sentence)
        extractor.add_sentence(batch, sentence.tokens, sentence.tags, sentence.first_line)
        if batch.line_count >= _TOKENS_PER_BATCH:
            yield batch_sentences, batch
            batch_sentences, batch = [], Batch()
    if batch_sentences:
        yield batch_sentences, batch
