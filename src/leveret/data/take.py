# cython: infer_types=True
"""Copies selected examples of several batches into a new batch."""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.cpython.ref import PyObject
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Line, NamespaceSpan, Range
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.libc.string import memcpy

if TYPE_CHECKING:
    from leveret.data.batch import Batch
else:
    from cython.cimports.leveret.data.batch import Batch

_PREFETCH_DISTANCE = cython.declare(cython.int, 2)


def take_examples(batches: list[Batch], batch_indices: np.ndarray, example_indices: np.ndarray) -> Batch:
    """Copy example `example_indices[i]` of batch `batch_indices[i]`, for each i. Line numbers become absolute."""
    sizes = np.array([len(cython.cast(Batch, batch, typecheck=True)) for batch in batches])
    if (
        len(batch_indices) != len(example_indices)
        or (batch_indices < 0).any()
        or not ((example_indices >= 0) & (example_indices < sizes[batch_indices])).all()
    ):
        raise IndexError("batch_indices or example_indices is out of range")
    buffer: Buffer = Buffer()
    sources = cython.cast(cython.pointer[cython.pointer[PyObject]], buffer.reserve(8 * len(batches)))
    for index in range(len(batches)):
        sources[index] = cython.cast(cython.pointer[PyObject], batches[index])
    target: Batch = Batch(batches[0].has_names)
    target.skip_bad_rows = batches[0].skip_bad_rows
    mean_feature_count = sum([batch.feature_count for batch in batches]) / max(sizes.sum(), 1)
    target.reserve_features(int(1.1 * mean_feature_count * len(example_indices)))
    batch_index_view: cython.const[int64_t][::1] = batch_indices
    example_index_view: cython.const[int64_t][::1] = example_indices
    count: cython.Py_ssize_t = len(example_indices)
    with cython.nogil:
        for position in range(count):
            # Prefetch each level of an example once the level that points to it is in the cache.
            for depth in range(4):
                upcoming = position + _PREFETCH_DISTANCE * (4 - depth)
                if upcoming < count:
                    _prefetch_example(
                        cython.cast(Batch, sources[batch_index_view[upcoming]]),
                        example_index_view[upcoming],
                        depth,
                    )
            _copy_example(
                target, cython.cast(Batch, sources[batch_index_view[position]]), example_index_view[position]
            )
    return target


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _prefetch_example(source: Batch, example: uint32_t, depth: cython.int) -> cython.void:
    if depth == 0:
        prefetch(source.examples + example)
        return
    line = source.lines + source.examples[example].start
    if depth == 1:
        prefetch(line)
    elif depth == 2:
        prefetch(source.spans + line.spans.start)
        prefetch(source.entries + line.entries.start)
    elif line.spans.end > line.spans.start:
        prefetch(source.hashes + source.spans[line.spans.start].features.start)
        prefetch(source.values + source.spans[line.spans.start].features.start)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _copy_example(target: Batch, source: Batch, example: uint32_t) -> cython.int:
    name = cython.declare(Range)
    for index in range(source.examples[example].start, source.examples[example].end):
        source_line: cython.pointer[Line] = source.lines + index
        target_line = target.open_line(source.first_line + source_line.number)
        target_line.label, target_line.importance, target_line.initial, target_line.kind = (
            source_line.label,
            source_line.importance,
            source_line.initial,
            source_line.kind,
        )
        _copy_text(target, source, source_line.tag, cython.address(target_line.tag))
        for entry in range(source_line.entries.start, source_line.entries.end):
            _copy_text(target, source, source.entries[entry].name, cython.address(name))
            target_entry = target.add_entry(0, name)
            target_entry[0] = source.entries[entry]
            target_entry.name = name
        for span in range(source_line.spans.start, source_line.spans.end):
            _copy_span(target, source, source.spans + span)
    return target.close_example()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _copy_span(target: Batch, source: Batch, span: cython.pointer[NamespaceSpan]) -> cython.int:
    name = cython.declare(Range)
    first: uint32_t = span.features.start
    count: uint32_t = span.features.end - first
    _copy_text(target, source, span.name, cython.address(name))
    target.open_span(span.group, span.seed, name)
    target.reserve_features(count)
    if count == 1:  # as in most columns of a table
        target.hashes[target.feature_count] = source.hashes[first]
        target.values[target.feature_count] = source.values[first]
    else:
        memcpy(target.hashes + target.feature_count, source.hashes + first, 4 * count)
        memcpy(target.values + target.feature_count, source.values + first, 4 * count)
    for index in range(count * target.has_names):
        source_range = source.names[first + index] if source.has_names else Range(0, 0)
        _copy_text(target, source, source_range, target.names + target.feature_count + index)
    target.feature_count += count
    target.close_span()
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _copy_text(
    target: Batch, source: Batch, source_range: Range, target_range: cython.pointer[Range]
) -> cython.int:
    target_range.start = target_range.end = 0
    return (
        target.add_text(source.text + source_range.start, source_range.end - source_range.start, target_range)
        if source_range.end > source_range.start
        else 0
    )
