"""Times tables, matrices and tuning against scikit-learn and Vowpal Wabbit, and prints a Markdown table.

python benchmarks/tables.py DATA WORK [--only PATTERN]

DATA holds the real datasets, and WORK caches the generated inputs. Each time is the fastest of 1 to 7 runs.
"""

import gzip
import re
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
from arguments import parse_arguments
from inputs import generate_click_log
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import roc_auc_score
from vowpalwabbit import Workspace
from vowpalwabbit.dftovw import DFtoVW
from vowpalwabbit.sklearn import VWClassifier

import leveret

SINGLE_ROW_COUNT = 300


def time_function(function, run_count=3):
    """Return the seconds of the fastest call, and the result of the last."""
    durations = []
    for _ in range(run_count):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def time_command(command_line, run_count=3):
    """Return the seconds of the fastest run of `python -m` with `command_line`."""
    command = [sys.executable, "-m", *command_line.split(), "--quiet"]
    return time_function(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), run_count)[0]


def format_milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def print_row(title, peer_name, peer_seconds, our_seconds, quality=""):
    print(
        f"| {title} | {peer_name} | {format_milliseconds(peer_seconds)} | {format_milliseconds(our_seconds)} "
        f"| {peer_seconds / our_seconds:.3g}× | {quality} |",
        flush=True,
    )


def load_newsgroups(data_directory):
    with (
        gzip.open(data_directory / "20news/binary-train.svm.gz") as train_file,
        gzip.open(data_directory / "20news/binary-test.svm.gz") as test_file,
    ):
        X_train, y_train = load_svmlight_file(train_file)
        X_test, y_test = load_svmlight_file(test_file, n_features=X_train.shape[1])
    for matrix in (X_train, X_test):
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return X_train, y_train.astype(int), X_test, y_test


def compare_matrices(data_directory, work_directory):
    X_train, y_train, X_test, y_test = load_newsgroups(data_directory)
    for copy_count in (1, 10):
        X, y = scipy.sparse.vstack([X_train] * copy_count).tocsr(), np.tile(y_train, copy_count)
        our_seconds, model = time_function(lambda X=X, y=y: leveret.Classifier(passes=1).fit(X, y), 7)
        peer_seconds, peer = time_function(
            lambda X=X, y=y: SGDClassifier("log_loss", max_iter=1, tol=None).fit(X, y), 7
        )
        title = f"One epoch, CSR of {X.shape[0]:,} rows"
        quality = f"accuracy {peer.score(X_test, y_test):.3f}, {model.score(X_test, y_test):.3f}"
        print_row(title, "`SGDClassifier`", peer_seconds, our_seconds, quality)

    our_seconds, model = time_function(lambda: leveret.Classifier(passes=1).fit(X_train, y_train))
    peer_seconds, peer = time_function(lambda: VWClassifier(quiet=True).fit(X_train, y_train), 1)
    title = f"One epoch, CSR of {X_train.shape[0]:,} rows"
    quality = f"accuracy {np.mean(peer.predict(X_test) == y_test):.3f}, {model.score(X_test, y_test):.3f}"
    print_row(title, "`VWClassifier`", peer_seconds, our_seconds, quality)

    rows = [X_test[[index]] for index in range(SINGLE_ROW_COUNT)]

    def time_single_rows(estimator):
        return time_function(lambda: list(map(estimator.predict_proba, rows)))[0] / len(rows)

    print_row(
        "`predict_proba` of one CSR row", "`VWClassifier`", time_single_rows(peer), time_single_rows(model)
    )


def compare_frames(data_directory, work_directory):
    frame = pd.read_csv(data_directory / "amazon-access/train.csv.gz", dtype=str)
    frame["ACTION"] = 2 * frame.ACTION.astype(int) - 1
    train, test = frame[frame.index % 5 != 4], frame[frame.index % 5 == 4]

    def convert_to_vw_lines(table):
        return DFtoVW.from_column_names(y="ACTION", x=list(table.columns[1:]), df=table).convert_df()

    def train_vw():
        workspace = Workspace(quiet=True, loss_function="logistic")
        for line in convert_to_vw_lines(train):
            workspace.learn(line)
        return workspace

    def train_leveret(passes):
        return leveret.Classifier(label="ACTION", passes=passes).fit(train)

    peer_seconds, peer = time_function(train_vw)
    peer_auc = roc_auc_score(test.ACTION, [peer.predict(line) for line in convert_to_vw_lines(test)])
    for description, passes in ("one pass", 1), ("all defaults", None):
        our_seconds, model = time_function(partial(train_leveret, passes), 5)
        title = f"Frame of {len(train):,} rows, {description}"
        quality = f"AUC {peer_auc:.3f}, {roc_auc_score(test.ACTION, model.decision_function(test)):.3f}"
        print_row(title, "`DFtoVW` and one pass", peer_seconds, our_seconds, quality)


def evaluate_amazon(data_directory, work_directory):
    """Score `train` and `tune`, without a peer. Every fifth row of the CSV is a test row."""
    text = gzip.decompress((data_directory / "amazon-access/train.csv.gz").read_bytes())
    header, *rows = text.splitlines(keepends=True)
    train_path, test_path, model_path = (work_directory / name for name in ("train.csv", "test.csv", "model"))
    train_path.write_bytes(b"".join([header, *(row for index, row in enumerate(rows) if index % 5 != 4)]))
    test_path.write_bytes(b"".join([header, *rows[4::5]]))
    for command in ("train", "tune"):
        seconds = time_command(f"leveret {command} {train_path} --label ACTION -o {model_path}", 1)
        auc = leveret.load(model_path).evaluate(test_path)["auc"]
        print(
            f"| `leveret {command}`, Amazon CSV | | | {format_milliseconds(seconds)} | | AUC {auc:.4f} |",
            flush=True,
        )


def create_click_files(work_directory, megabytes):
    """Return the paths of a click log as VW text of this size, and of the same rows as CSV."""
    text_path = generate_click_log(work_directory / f"clicks-{megabytes}.vw", megabytes * 10**6)
    csv_path = text_path.with_suffix(".csv")
    if not csv_path.exists():
        columns = ["label", *(f"i{index}" for index in range(10)), *(f"c{index}" for index in range(25))]
        with text_path.open("rb") as text_file, csv_path.open("wb") as csv_file:
            csv_file.write(",".join(columns).encode() + b"\n")
            while chunk := b"".join(text_file.readlines(2**24)):
                csv_file.write(re.sub(rb"\|[ic] |i\d:", b"", chunk).replace(b" ", b","))
    return text_path, csv_path


def compare_files(data_directory, work_directory):
    for megabytes in (30, 300):
        text_path, csv_path = create_click_files(work_directory, megabytes)
        peer_seconds = time_command(
            f"vowpalwabbit -d {text_path} -b 24 --loss_function logistic -f {work_directory}/vw"
        )
        our_seconds = time_command(
            f"leveret train {csv_path} --label label --passes 1 -o {work_directory}/model"
        )
        title = f"CSV of {csv_path.stat().st_size / 1e6:.0f} MB, one pass"
        print_row(title, "`vw` on converted rows", peer_seconds, our_seconds)


def compare_tuning(data_directory, work_directory):
    grid = {"learning_rate": [0.1, 0.25, 0.5, 1.0], "l2": [0, 1e-7, 1e-6, 1e-5]}
    paths = {
        "amazon-access": data_directory / "amazon-access/train.vw.gz",
        "imdb": data_directory / "imdb/train.vw.gz",
        "clicks": create_click_files(work_directory, 30)[0],
    }
    for name, path in paths.items():
        single_seconds, _ = time_function(
            partial(leveret.tune, path, grid={"learning_rate": [0.5]}, passes=3)
        )
        grid_seconds, _ = time_function(partial(leveret.tune, path, grid=grid, passes=3))
        cost = f"{grid_seconds / single_seconds:.2f} times the cost"
        print_row(f"`tune`, 16 candidates, {name}", "one candidate", single_seconds, grid_seconds, cost)


JOB_GROUPS = {
    "matrices": compare_matrices,
    "frames": compare_frames,
    "files": compare_files,
    "tuning": compare_tuning,
    "amazon": evaluate_amazon,
}


def main():
    arguments = parse_arguments(__doc__, f"among {', '.join(JOB_GROUPS)}")
    warnings.simplefilter("ignore")
    print("| Job | Peer | Peer, ms | Leveret, ms | Speed | Peer's and Leveret's quality |")
    print("|---|---|--:|--:|--:|---|")
    for name, run_group in JOB_GROUPS.items():
        if re.search(arguments.only, name):
            run_group(arguments.data, arguments.work)


if __name__ == "__main__":
    main()
