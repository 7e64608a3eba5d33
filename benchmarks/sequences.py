"""Compare sequence tagging with Vowpal Wabbit and CRFsuite in accuracy and time, and print Markdown tables.

python benchmarks/sequences.py DATA WORK [search|tagger]
"""

import gzip
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from inputs import repeat_to_size
from online import PROGRAMS, time_program
from tagged_sets import load_tagged_splits, read_sequences

import leveret
from leveret.online.tasks.span_metrics import SpanMetrics

WORD_SHAPE_FLAGS = "--affix=-1w,-2w,-3w,+1w,+2w,+3w --spelling w --search_neighbor_features=-1:w,1:w"
COMMON_FLAGS = "--search_task sequence -b 24 -k --cache_file {name}.cache --holdout_off -f {name}.model"
# Title, path pattern with {} for train or test, number of copies of the training set, flags.
SEARCH_JOBS = [
    ("Twitter, 10 passes", "twitter-pos/{}", 1, "--search 25 --passes 10 --search_passes_per_policy 2"),
    ("The same, word shapes", "twitter-pos/{}", 1, f"--search 25 --passes 10 {WORD_SHAPE_FLAGS}"),
    (
        "CoNLL-2000 POS, word shapes, 3 passes",
        "conll2000/pos-{}",
        1,
        f"--search 44 --passes 3 {WORD_SHAPE_FLAGS}",
    ),
    ("Chunks, crossed history", "conll2000/chunk-{}", 1, "--search 23 --search_max_quad_ngram_length 1"),
    (
        "The same, ten times the data",
        "conll2000/chunk-{}",
        10,
        "--search 23 --search_max_quad_ngram_length 1",
    ),
    (
        "Twitter, learned roll-outs",
        "twitter-pos/{}",
        1,
        "--search 25 --passes 3 --search_rollin learn --search_rollout learn",
    ),
]
# Title, path pattern, path of the tag names, columns per token.
TAGGER_JOBS = [
    ("Twitter POS", "twitter-pos/{}", "twitter-pos/classes.txt", 1),
    ("CoNLL-2000 POS", "conll2000/pos-{}", "conll2000/pos-classes.txt", 1),
    ("Chunks from words", "conll2000/chunk-{}", "conll2000/chunk-classes.txt", 1),
    ("Chunks from words and POS", "conll2000/chunk-{}", "conll2000/chunk-classes.txt", 2),
]


def compute_search_accuracy(program, test_path, work_directory):
    flags = f"-t -i {program}.model -d {test_path} -p {program}.out --quiet".split()
    subprocess.run([sys.executable, *PROGRAMS[program], *flags], cwd=work_directory, check=True)
    labels = [row[0] for rows in read_sequences(test_path) for row in rows]
    tags = (work_directory / f"{program}.out").read_text().split()
    return sum(tag == label for tag, label in zip(tags, labels, strict=True)) / len(labels)


def compare_search(data_directory, work_directory):
    print(
        "| Job | VW | Leveret | Ratio | VW's accuracy | Leveret's | VW's memory | Leveret's |\n|---|"
        + "--:|" * 7
    )
    for title, path_pattern, copy_count, flags in SEARCH_JOBS:
        source = data_directory / f"{path_pattern.format('train')}.vw.gz"
        size = copy_count * len(gzip.decompress(source.read_bytes()))
        path = repeat_to_size(
            source, work_directory / f"{path_pattern.replace('/', '-').format(copy_count)}.vw", size
        )
        runs = []
        while len(runs) < 3 and sum(vw_result.seconds for vw_result, _ in runs) < 10:
            runs.append(
                [time_program(name, path, f"{flags} {COMMON_FLAGS}", work_directory) for name in PROGRAMS]
            )
        vw_result, leveret_result = map(min, zip(*runs, strict=True))
        scores = [
            compute_search_accuracy(
                name, data_directory / f"{path_pattern.format('test')}.vw.gz", work_directory
            )
            for name in PROGRAMS
        ]
        print(
            f"| {title} | {vw_result.seconds:.2f} s | {leveret_result.seconds:.2f} s "
            f"| **{vw_result.seconds / leveret_result.seconds:.1f}×** "
            f"| {scores[0]:.4f} | {scores[1]:.4f} "
            f"| {vw_result.megabytes:.0f} MB | {leveret_result.megabytes:.0f} MB |",
            flush=True,
        )


class CRFsuiteTagger:
    """CRFsuite's fastest trainer, the averaged perceptron, with features like those of its Python tutorial."""

    def __init__(self, work_directory):
        self.path = str(work_directory / "crfsuite.model")

    def fit(self, sentences, tags):
        import pycrfsuite

        trainer = pycrfsuite.Trainer(
            "ap", {"max_iterations": 10 if len(sentences) < 5000 else 5}, verbose=False
        )
        for tokens, labels in zip(sentences, tags, strict=True):
            trainer.append(self.extract_features(tokens), labels)
        trainer.train(self.path)
        self.tagger = pycrfsuite.Tagger()
        self.tagger.open(self.path)

    def tag(self, tokens):
        return self.tagger.tag(self.extract_features(tokens))

    @staticmethod
    def extract_features(tokens):
        rows = [(token,) if isinstance(token, str) else token for token in tokens]
        padded = (
            [("<s>", "<s>")] * 2
            + [(word.lower(), *extra_columns) for word, *extra_columns in rows]
            + [("</s>", "</s>")] * 2
        )
        sentence_features = []
        for index, (word, *extra_columns) in enumerate(rows):
            window = padded[index : index + 5]
            lower = window[2][0]
            features = ["bias", f"case={word.istitle()}{word.isupper()}{word.isdigit()}"]
            features += [f"p{size}={lower[:size]}" for size in (1, 2, 3)]
            features += [f"s{size}={lower[-size:]}" for size in (1, 2, 3, 4)]
            for column in range(1 + len(extra_columns)):
                cells = [row[column] for row in window]
                features += [f"{column}{offset}={cell}" for offset, cell in enumerate(cells)]
                features += [f"{column}<={cells[1]} {cells[2]}", f"{column}>={cells[2]} {cells[3]}"]
            sentence_features.append(features)
        return sentence_features


class TaggerResult(NamedTuple):
    train_seconds: float
    microseconds_per_token: float
    score: float  # span F1, or else token accuracy


def measure_tagger(tagger, train_set, test_set):
    """Tagging is timed with one sentence per call."""
    test_sentences, test_tags = test_set
    start_time = time.perf_counter()
    tagger.fit(*train_set)
    train_end_time = time.perf_counter()
    predicted = [tagger.tag(tokens) for tokens in test_sentences]
    tag_end_time = time.perf_counter()
    spans = SpanMetrics()
    spans.add_sequences(zip(test_tags, predicted, strict=True))
    is_correct = [
        label == tag
        for pair in zip(test_tags, predicted, strict=True)
        for label, tag in zip(*pair, strict=True)
    ]
    return TaggerResult(
        train_end_time - start_time,
        (tag_end_time - train_end_time) / len(is_correct) * 1e6,
        spans.compute_metrics().get("span_f1", sum(is_correct) / len(is_correct)),
    )


def compare_taggers(data_directory, work_directory):
    print(
        "\n| Job | CRFsuite's score | Leveret's | CRFsuite's training | Leveret's "
        "| CRFsuite's tagging | Leveret's |\n|---|" + "--:|" * 6
    )
    for title, path_pattern, tags_path, column_count in TAGGER_JOBS:
        splits = load_tagged_splits(data_directory, path_pattern, tags_path, column_count)
        crfsuite, native = (
            measure_tagger(CRFsuiteTagger(work_directory), *splits),
            measure_tagger(leveret.Tagger(), *splits),
        )
        print(
            f"| {title} | {crfsuite.score:.4f} | **{native.score:.4f}** "
            f"| {crfsuite.train_seconds:.2f} s | {native.train_seconds:.2f} s "
            f"({crfsuite.train_seconds / native.train_seconds:.1f}×) | {crfsuite.microseconds_per_token:.1f} µs "
            f"| {native.microseconds_per_token:.1f} µs "
            f"({crfsuite.microseconds_per_token / native.microseconds_per_token:.1f}×) |",
            flush=True,
        )


def main(data_directory, work_directory, only=None):
    Path(work_directory).mkdir(exist_ok=True)
    for name, compare in (("search", compare_search), ("tagger", compare_taggers)):
        if only in (None, name):
            compare(Path(data_directory).resolve(), Path(work_directory).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
