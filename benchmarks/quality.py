"""Scores untuned `leveret train` against Vowpal Wabbit and scikit-learn, and prints a Markdown table.

python benchmarks/quality.py DATA WORK [--only PATTERN]

DATA holds the real datasets. WORK caches the folds and the peers' results.
"""

import functools
import json
import re
import statistics
import subprocess
import sys
import warnings

import numpy as np
import scipy.sparse
from arguments import parse_arguments
from quality_sets import DATASETS, compute_metric, create_folds, parse_label_set, read_labels
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import leveret
from leveret.data.config import ParserConfig
from leveret.data.source import open_dataset, resolve_source


def run_module(module, *arguments):
    subprocess.run([sys.executable, "-m", module, *map(str, arguments), "--quiet"], check=True)


def predict_with_vw(dataset, train_path, test_path, optimizer_flag=""):
    """Train with the task's loss, 24 bits, and up to ten passes with VW's own early stopping."""
    model_path, cache_path, output_path = map(train_path.with_suffix, (".model", ".cache", ".out"))
    flags = f"{optimizer_flag} -b 24 --passes 10 -k"
    if dataset.class_count:
        flags += " --loss_function logistic"
    if dataset.class_count > 2:
        flags += f" {'--multilabel_oaa' if dataset.is_multilabel else '--oaa'} {dataset.class_count}"
    run_module("vowpalwabbit", "-d", train_path, "-f", model_path, "--cache_file", cache_path, *flags.split())
    run_module("vowpalwabbit", "-d", test_path, "-i", model_path, "-t", "-p", output_path)
    model_path.unlink()
    cache_path.unlink()
    lines = output_path.read_text().splitlines()
    if dataset.is_multilabel:
        return list(map(parse_label_set, lines))
    values = np.array([line.split()[0] for line in lines], float)
    return 1 / (1 + np.exp(-values)) if dataset.class_count == 2 else values


def load_matrices(train_path, test_path):
    """Return the training and test matrices, with a column for each distinct feature of the training file."""
    hashes, values, feature_counts = [], [], []
    source = resolve_source([train_path, test_path])
    with open_dataset(source, None, ParserConfig(labels="ignored")) as examples:
        for batch in examples.iter_batches():
            arrays = batch.get_arrays()
            row_ends = np.r_[0, arrays["spans"]["features"]["end"]][arrays["lines"]["spans"]["end"]]
            hashes.append(arrays["hashes"])
            values.append(arrays["values"])
            feature_counts.append(np.diff(row_ends, prepend=0))
    columns = np.unique(np.concatenate(hashes), return_inverse=True)[1]
    row_offsets = np.r_[0, np.concatenate(feature_counts).cumsum()]
    matrix = scipy.sparse.csr_matrix((np.concatenate(values).astype(float), columns, row_offsets))
    matrix.sum_duplicates()
    train_row_count = train_path.read_bytes().count(b"\n")
    matrix = matrix[:, np.unique(matrix[:train_row_count].indices)]
    return matrix[:train_row_count], matrix[train_row_count:]


def standardize_numeric_columns(X_train, X_test):
    """Indicator columns stay as they are."""
    is_numeric = np.isin(np.arange(X_train.shape[1]), X_train.indices[X_train.data != 1])
    numeric_values = X_train[:, is_numeric].toarray()
    mean, std = numeric_values.mean(axis=0), numeric_values.std(axis=0) + 1e-12
    return [
        scipy.sparse.hstack([(X[:, is_numeric].toarray() - mean) / std, X[:, ~is_numeric]])
        for X in (X_train, X_test)
    ]


def predict_with_sklearn(dataset, train_path, test_path):
    X_train, X_test = load_matrices(train_path, test_path)
    if dataset.preprocessing == "tf-idf":
        transformer = TfidfTransformer().fit(X_train)
        X_train, X_test = transformer.transform(X_train), transformer.transform(X_test)
    elif dataset.preprocessing == "scaled":
        X_train, X_test = standardize_numeric_columns(X_train, X_test)
    labels = read_labels(dataset, train_path)
    if dataset.is_multilabel:
        binarizer = MultiLabelBinarizer()
        model = OneVsRestClassifier(LogisticRegression()).fit(X_train, binarizer.fit_transform(labels))
        return binarizer.inverse_transform(model.predict(X_test))
    with warnings.catch_warnings(action="ignore"):
        model = (LogisticRegression() if dataset.class_count else Ridge()).fit(X_train, labels)
    return model.predict_proba(X_test)[:, 1] if dataset.class_count == 2 else model.predict(X_test)


def predict_constant(dataset, train_path, test_path):
    labels, test_row_count = read_labels(dataset, train_path), len(read_labels(dataset, test_path))
    if dataset.is_multilabel:
        return [()] * test_row_count
    if dataset.class_count > 2:
        return [statistics.mode(labels)] * test_row_count
    return [np.mean(labels > 0 if dataset.class_count else labels)] * test_row_count


def predict_with_leveret(dataset, train_path, test_path):
    """Train with no option, except the task for labels such as 3,17, which could also be decimal numbers."""
    model_path = train_path.with_suffix(".model")
    flags = ["--task", "multilabel"] if dataset.is_multilabel else []
    run_module("leveret", "train", train_path, "-o", model_path, *flags)
    return leveret.load(model_path).predict(test_path)


PEERS = {
    "Constant": predict_constant,
    "VW": predict_with_vw,
    "VW `--coin`": functools.partial(predict_with_vw, optimizer_flag="--coin"),
    "scikit-learn": predict_with_sklearn,
}


def evaluate_predictor(predict, dataset, folds):
    """Return the metric over the test rows of all folds, and its standard error."""
    labels = [label for _, test_path in folds for label in read_labels(dataset, test_path)]
    predictions = [prediction for fold in folds for prediction in predict(dataset, *fold)]
    return compute_metric(dataset, labels, predictions)


def main():
    arguments = parse_arguments(__doc__, "the names of datasets")
    print(f"| Dataset | Metric | {' | '.join(PEERS)} | Leveret | Standard error |\n|---|---|" + "--:|" * 6)
    ratios = []
    for dataset in DATASETS:
        if not re.search(arguments.only, dataset.name):
            continue
        folds = create_folds(dataset, arguments.data, arguments.work)
        cache_path = arguments.work / f"{dataset.name}.json"
        if not cache_path.exists():
            cache_path.write_text(
                json.dumps([evaluate_predictor(predict, dataset, folds)[0] for predict in PEERS.values()])
            )
        peer_metrics = json.loads(cache_path.read_text())
        our_metric, standard_error = evaluate_predictor(predict_with_leveret, dataset, folds)
        cells = " | ".join(f"{metric:#.4g}" for metric in (*peer_metrics, our_metric))
        print(f"| {dataset.name} | {dataset.metric} | {cells} | {standard_error:.2g} |", flush=True)
        _, vw_metric, coin_metric, sklearn_metric = peer_metrics
        ratios.append((our_metric / min(vw_metric, coin_metric), our_metric / sklearn_metric))
    vw_ratio, sklearn_ratio = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric mean of Leveret's metric over the better VW's: {vw_ratio:.3f}")
    print(f"Over scikit-learn's: {sklearn_ratio:.3f}")


if __name__ == "__main__":
    main()
