"""The real classification and regression datasets as folds of Vowpal Wabbit text, and their metrics."""

import gzip
import re
from typing import NamedTuple

import numpy as np
import scipy.io
from sklearn.metrics import roc_auc_score

FOLD_COUNT = 5
BOOTSTRAP_SAMPLE_COUNT = 30


class Dataset(NamedTuple):
    name: str
    train_file: str
    test_file: str | None  # None for cross-validation, where a fold is every fifth row
    metric: str  # lower is better
    preprocessing: str  # for scikit-learn: scaled, tf-idf, or none for one-hot and plain features
    class_count: int = 0  # 0 for regression

    @property
    def is_multilabel(self):
        return self.metric == "wrong labels"


DATASETS = [
    Dataset("20news", "20news/train.vw.gz", "20news/test.vw.gz", "error", "tf-idf", 20),
    Dataset("20news-binary", "20news/binary-train.svm.gz", "20news/binary-test.svm.gz", "error", "plain", 2),
    Dataset("imdb", "imdb/train.vw.gz", "imdb/test.vw.gz", "error", "tf-idf", 2),
    Dataset("clinc150", "clinc150/train.vw.gz", "clinc150/test.vw.gz", "error", "tf-idf", 150),
    Dataset("rcv1-small", "rcv1-small/train.vw.gz", "rcv1-small/test.vw.gz", "error", "plain", 2),
    Dataset("reuters", "reuters21578/train.vw.gz", "reuters21578/test.vw.gz", "wrong labels", "tf-idf", 90),
    Dataset("mnist", "mnist/train.vw.gz", "mnist/test.vw.gz", "error", "plain", 10),
    Dataset("arcene", "arcene/raw-train.svm.gz", "arcene/raw-valid.svm.gz", "error", "scaled", 2),
    Dataset("leukemia", "leukemia/leukemia.svm.gz", None, "error", "scaled", 2),
    Dataset("colon", "colon/colon.svm.gz", None, "error", "scaled", 2),
    Dataset("amazon", "amazon-access/train.vw.gz", "amazon-access/test.vw.gz", "1 - AUC", "one-hot", 2),
    Dataset("criteo", "criteo/sample.vw.gz", None, "log loss", "scaled", 2),
    Dataset("ipinyou", "ipinyou/train.svm.gz", "ipinyou/test.svm.gz", "log loss", "one-hot", 2),
    Dataset("kin8nm", "kin8nm/train.vw.gz", "kin8nm/test.vw.gz", "RMSE", "scaled"),
    Dataset("boston", "boston/boston.vw.gz", None, "RMSE", "scaled"),
    Dataset("ml100k", "ml100k/ua.base.vw.gz", "ml100k/ua.test.vw.gz", "RMSE", "one-hot"),
    Dataset("mug05", "mug05/A.mtx.gz", None, "RMSE", "plain"),
]


def read_as_vw_lines(path):
    if path.name == "A.mtx.gz":
        labels = scipy.io.mmread(path.with_name("y.mtx.gz")).toarray().ravel()
        return [
            f"{label} | {' '.join(map('{}:{:g}'.format, row.indices, row.data, strict=True))}\n".encode()
            for label, row in zip(labels, scipy.io.mmread(path).tocsr(), strict=True)
        ]
    text = gzip.decompress(path.read_bytes())
    if ".svm" in path.name:
        text = re.sub(rb"(?m)^(\S+) ", rb"\1 | ", text)
    return text.splitlines(keepends=True)


def create_folds(dataset, data_directory, work_directory):
    """Return pairs of training and test files. Existing files are reused."""
    folds = [
        (
            work_directory / f"{dataset.name}-{fold}-train.vw",
            work_directory / f"{dataset.name}-{fold}-test.vw",
        )
        for fold in range(1 if dataset.test_file else FOLD_COUNT)
    ]
    if folds[-1][1].exists():
        return folds
    lines = read_as_vw_lines(data_directory / dataset.train_file)
    for fold, (train_path, test_path) in enumerate(folds):
        if dataset.test_file:
            train_lines, test_lines = lines, read_as_vw_lines(data_directory / dataset.test_file)
        else:
            train_lines = [line for index, line in enumerate(lines) if index % FOLD_COUNT != fold]
            test_lines = lines[fold::FOLD_COUNT]
        train_path.write_bytes(b"".join(train_lines))
        test_path.write_bytes(b"".join(test_lines))
    return folds


def parse_label_set(text):
    return {int(label) for label in text.split(",") if label.strip()}


def read_labels(dataset, path):
    tokens = [line.split(maxsplit=1)[0].decode() for line in path.read_bytes().splitlines()]
    return list(map(parse_label_set, tokens)) if dataset.is_multilabel else np.array(tokens, float)


def compute_metric(dataset, labels, predictions):
    """Return the metric and its standard error. For two classes, `predictions` are probabilities."""
    if dataset.is_multilabel:
        losses = np.array(
            [len(label ^ set(prediction)) for label, prediction in zip(labels, predictions, strict=True)]
        )
        return losses.mean(), losses.std() / len(losses) ** 0.5
    labels, predictions = np.array(labels), np.array(predictions, float)
    if dataset.metric == "1 - AUC":
        samples = np.random.default_rng(0).integers(len(labels), size=(BOOTSTRAP_SAMPLE_COUNT, len(labels)))
        standard_error = np.std([roc_auc_score(labels[rows], predictions[rows]) for rows in samples])
        return 1 - roc_auc_score(labels, predictions), standard_error
    if dataset.metric == "RMSE":
        losses = (labels - predictions) ** 2
        return losses.mean() ** 0.5, losses.std() / (4 * losses.sum()) ** 0.5
    if dataset.metric == "log loss":
        losses = -np.log(np.where(labels > 0, predictions, 1 - predictions).clip(1e-15))
    elif dataset.class_count == 2:
        losses = (predictions > 0.5) != (labels > 0)
    else:
        losses = predictions != labels
    return losses.mean(), losses.std() / len(losses) ** 0.5
