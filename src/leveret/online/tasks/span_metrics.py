"""Precision, recall and F1 of the spans that tags such as B-NP and I-NP mark, counted as in the CoNLL tasks."""

from collections.abc import Iterable, Iterator, Sequence

from leveret.data.batch import Batch
from leveret.online.tasks.batch_result import BatchResult, ExampleStatus

_OUTSIDE_TAG = "O"
_START_PREFIXES = ("B-", "S-", "U-")
_END_PREFIXES = ("E-", "L-", "S-", "U-")
_SPAN_PREFIXES = ("I-", *_START_PREFIXES, *_END_PREFIXES)


class SpanMetrics:
    """Reports nothing unless every label is O or has a prefix of the IOB, IOBES or BILOU scheme."""

    def __init__(self) -> None:
        self._has_span_labels = True
        self._true_count = self._predicted_count = self._correct_count = 0

    def add_sequences(self, sequences: Iterable[tuple[Sequence[str], Sequence[str]]]) -> None:
        """Add pairs of labels and predicted tags."""
        if not self._has_span_labels:
            return
        for labels, tags in sequences:
            if not all(label == _OUTSIDE_TAG or label.startswith(_SPAN_PREFIXES) for label in labels):
                self._has_span_labels = False
                return
            true_spans, predicted_spans = set(iter_spans(labels)), set(iter_spans(tags))
            self._true_count += len(true_spans)
            self._predicted_count += len(predicted_spans)
            self._correct_count += len(true_spans & predicted_spans)

    def compute_metrics(self) -> dict[str, float]:
        if not (self._has_span_labels and self._true_count):
            return {}
        return {
            "span_precision": self._correct_count / max(self._predicted_count, 1),
            "span_recall": self._correct_count / self._true_count,
            "span_f1": 2 * self._correct_count / (self._true_count + self._predicted_count),
        }


def iter_spans(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Yield each span's type, start and exclusive end. An inside tag that continues no span starts one."""
    start, previous = 0, _OUTSIDE_TAG
    for index, tag in enumerate([*tags, _OUTSIDE_TAG]):
        if tag[2:] != previous[2:] or tag.startswith(_START_PREFIXES) or previous.startswith(_END_PREFIXES):
            if previous.startswith(_SPAN_PREFIXES):
                yield previous[2:], start, index
            start = index
        previous = tag


def iter_labeled_tags(
    batch: Batch, batch_result: BatchResult, tag_names: Sequence[str]
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the labels and predicted tags of each sequence in which every token has a label."""
    arrays, results = batch.get_arrays(), batch_result.get_results()
    text, label_ranges = arrays["text"].tobytes(), arrays["entries"]["name"].tolist()
    first_entries = arrays["lines"]["entries"]["start"].tolist()
    tags = [tag_names[index] for index in batch_result.get_class_scores()["index"].tolist()]
    is_labeled = results["status"] == ExampleStatus.LABELED
    columns = arrays["examples"], results["class_scores"], results["label"]
    for (start, end), tag_range, label_count in zip(
        *(column[is_labeled].tolist() for column in columns), strict=True
    ):
        if label_count == end - start:
            labels = [text[slice(*label_ranges[entry])] for entry in first_entries[start:end]]
            yield [label.decode(errors="surrogateescape") for label in labels], tags[slice(*tag_range)]
