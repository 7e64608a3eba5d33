"""`DaskExecutor` and its users, on real worker processes."""

import gc
import os
import pickle
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import leveret
from leveret import DataError, Model, SettingsError
from leveret.errors import ClusterError
from leveret.parallel.config import ExecutorConfig
from leveret.parallel.dask_client import LOOPBACK_HTTP_OPTIONS, LOW_OVERHEAD_CONFIG
from tests.online.training.problems import make_problem, make_text
from tests.serving.conftest import wait_until

distributed = pytest.importorskip("distributed")
EXAMPLES = Path(__file__).parents[2] / "examples"
# By default a local cluster closes a worker that has not restarted after 15 s, which is too soon under load.
SLOW_RESTART_CONFIG = {"distributed.deploy.lost-worker-timeout": "120s"}


def start_local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        memory_limit=0,
        silence_logs=60,
        dashboard_address=None,
        scheduler_kwargs=LOOPBACK_HTTP_OPTIONS,
    )


@pytest.fixture(scope="module")
def client():
    import dask

    with (
        dask.config.set(LOW_OVERHEAD_CONFIG | SLOW_RESTART_CONFIG),
        start_local_cluster(2) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def train_model(data, settings, label=None, **options):
    model = Model(**settings)
    model.learn(data, label, **options)
    return model


@pytest.mark.parametrize(
    ("name", "kind", "settings", "options"),
    [
        ("data.vw", "classes", {}, {"holdout": 0.1, "shuffle": True}),
        ("data.vw.gz", "signs", {"l2": 1e-3}, {"lbfgs": True, "online_passes": 1}),
        ("data.vw", "numbers", {"hidden": 4}, {"lbfgs": True}),
    ],
)
def test_workers_match_threads_exactly(client, write_file, name, kind, settings, options):
    data, options = write_file(name, make_text(kind)), {"shards": 6, "passes": 4, **options}
    on_workers = train_model(data, settings, client=client, **options)
    assert pickle.dumps(on_workers) == pickle.dumps(train_model(data, settings, **options))


def test_distributed_lbfgs_matches_single_process_objective(client, write_file):
    data = write_file("data.vw", make_text("classes"))
    single_process, sharded = (
        Model(l2=1e-3).learn(data, lbfgs=True, passes=200, **executor_options).passes[-1].trained.loss
        for executor_options in ({}, {"client": client, "shards": 5})
    )
    assert sharded == pytest.approx(single_process, rel=1e-5)


@pytest.mark.parametrize(
    ("task_prefix", "count"), [("train_shard", 4), ("evaluate_shard", 5), ("merge_updates", 2)]
)
def test_worker_failure_does_not_change_model(client, write_file, task_prefix, count):
    from tests.parallel.worker_failures import KillWorkerPlugin

    data, options = (
        write_file("data.vw", make_text("signs")),
        {"shards": 6, "lbfgs": True, "online_passes": 3, "passes": 5},
    )
    client.wait_for_workers(2, timeout=120)
    client.register_plugin(
        KillWorkerPlugin(task_prefix, count, Path("killed").absolute()), name="kill-worker"
    )
    try:
        model = train_model(data, {"l2": 1e-3}, client=client, **options)
    finally:
        client.wait_for_workers(2, timeout=120)
        client.unregister_worker_plugin("kill-worker")
    assert Path("killed").exists()
    assert pickle.dumps(model) == pickle.dumps(train_model(data, {"l2": 1e-3}, **options))


def test_bad_row_on_worker_reports_file_and_line(client, run_cli, write_file):
    write_file("data.vw", make_text("signs") + "1 | a:3kg\n" + make_text("signs"))
    result = run_cli("train data.vw -o model --shards 4 --cluster", client.scheduler.address)
    assert result.status == 1 and "leveret: data.vw, line 3001, column" in result.stderr
    assert not Path("model").exists()


def test_predictions_preserve_input_order(client, run_cli, write_file, monkeypatch):
    monkeypatch.setattr("leveret.online.distributed_prediction._BYTES_PER_TASK", 20_000)
    files = [
        write_file("a.vw", make_text("classes") + "ash | a:3kg\n"),
        write_file("b.vw.gz", make_text("classes", seed=1)),
    ]
    model = train_model(files[1], {})
    model.save("model")
    local = run_cli("predict model --skip-bad-rows --probabilities", *files)
    assert (
        run_cli("predict model --skip-bad-rows --probabilities --cluster", client.scheduler.address, *files)
        == local
    )
    assert model.predict(files[1], client=client) == model.predict(files[1])


def test_dask_frames_and_arrays(client):
    import dask.array
    import dask.dataframe
    import pandas as pd

    matrix, scores = make_problem(900)
    frame = pd.DataFrame(matrix).add_prefix("x").assign(y=scores[:, 0])
    expected = np.column_stack([matrix, np.ones(900)])
    expected = expected @ np.linalg.lstsq(expected, scores[:, 0])[0]
    options = {"lbfgs": True, "passes": 40}
    array = dask.array.from_array(matrix, (300, 5))
    for executor_options in ({"client": client}, {}):
        model = train_model(
            array, {}, dask.array.from_array(scores[:, 0], 400), **options, **executor_options
        )
        assert model.predict(array, **executor_options) == pytest.approx(expected, abs=0.02)
    parts = dask.dataframe.from_pandas(frame, npartitions=3)
    model = train_model(parts, {}, "y", client=client, **options)
    assert np.corrcoef(model.predict(parts, client=client), expected)[0, 1] > 0.98
    frame.loc[304, "x3"] = np.inf
    with pytest.raises(DataError, match="partition 1, line 5"):
        model.learn(dask.dataframe.from_pandas(frame, npartitions=3), client=client)


@pytest.mark.parametrize("method", ["gibbs", "em", "variational"])
def test_topics_match_threads(client, method):
    from leveret.estimators.topics import TopicModel

    counts = np.random.default_rng(0).poisson(0.3, (900, 200))
    local, remote = (
        TopicModel(4, method=method, max_iter=12 if method == "gibbs" else 1).fit(counts, client=dask_client)
        for dask_client in (None, client)
    )
    assert np.array_equal(local.components_, remote.components_)


def test_cross_validation_matches_threads(client, run_cli):
    arguments = f"lasso {EXAMPLES / 'kiln.csv'} --label strength --id batch -o model --alphas 20"
    local = run_cli(arguments)
    assert (
        local.status == 0 and run_cli(arguments, "--cluster", client.scheduler.address).stdout == local.stdout
    )
    matrix, scores = make_problem()
    local, remote = (
        leveret.LassoCV(alphas=20).fit(matrix, scores[:, 0], client=dask_client)
        for dask_client in (None, client)
    )
    assert np.array_equal(local.coef_, remote.coef_)


def test_tuning_matches_threads(client, run_cli, write_file):
    arguments = f"tune {write_file('data.vw', make_text('signs', 500))} -o model --json"
    local = run_cli(arguments)
    assert (
        local.status == 0 and run_cli(arguments, "--cluster", client.scheduler.address).stdout == local.stdout
    )
    assert "lbfgs" in run_cli(arguments, "--lbfgs").stderr


def test_command_starts_local_workers(run_cli, write_file):
    data = write_file("data.vw", make_text("signs"))
    assert run_cli(f"train {data} -o remote --shards 3 --passes 2 --workers 2").status == 0
    assert run_cli(f"train {data} -o local --shards 3 --passes 2").status == 0
    assert Path("local").read_bytes() == Path("remote").read_bytes()


def test_repeated_worker_failure_raises():
    from tests.parallel.worker_failures import kill_worker

    with (
        ExecutorConfig(workers=1).open_executor() as executor,
        pytest.raises(ClusterError, match="keep dying"),
    ):
        executor.map_reduce(kill_worker, sum, executor.scatter([0]))


def test_missing_workers_or_scheduler_are_reported(run_cli, write_file):
    arguments = f"train {write_file('data.vw', make_text('signs', 9))} -o model --deadline 0.5 --cluster"
    with start_local_cluster(0) as cluster:
        assert "the cluster has no workers" in run_cli(arguments, cluster.scheduler_address).stderr
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        assert (
            "cannot connect to the scheduler"
            in run_cli(arguments, f"127.0.0.1:{unlistening_socket.getsockname()[1]}").stderr
        )


def test_missing_dask_error_has_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SettingsError, match=r"pip install 'leveret\[dask\]'"):
        Model().learn(["1 | a"], workers=2)


def test_job_resumes_after_client_is_killed(client, run_cli, write_file):
    arguments = f"train {write_file('data.vw', make_text('signs'))} --shards 4 --passes 25"
    remote = f"{arguments} -o remote --checkpoint state --checkpoint-seconds 0 --cluster {client.scheduler.address}"
    with subprocess.Popen(
        [sys.executable, "-m", "leveret", *remote.split()], stderr=subprocess.PIPE
    ) as process:
        assert any(line.startswith(b"pass 3:") for line in process.stderr)
        process.kill()
    assert "resuming after pass" in run_cli(remote).stderr
    assert run_cli(f"{arguments} -o local").status == 0
    assert Path("local").read_bytes() == Path("remote").read_bytes()


def test_intermediate_results_are_released_without_garbage_collection(client, monkeypatch):
    def add_slowly(shard, before):
        time.sleep(0.03)
        return before + shard

    monkeypatch.setattr("leveret.parallel.dask_executor._POLL_INTERVAL_SECONDS", 0.005)
    existing_keys = set(client.who_has())
    gc.disable()
    try:
        with ExecutorConfig(client=client).open_executor() as executor:
            total = 0
            for _ in range(8):
                total = executor.map_reduce(add_slowly, sum, [1, 2], executor.broadcast(total))
            assert total == 3 * (2**8 - 1)
            wait_until(
                lambda: (
                    len({key for key, workers in client.who_has().items() if workers} - existing_keys) == 1
                )
            )
    finally:
        gc.enable()


def test_scatter_to_lost_worker_is_retried(client, monkeypatch):
    with start_local_cluster(1) as closed_cluster:
        lost_workers = [[closed_cluster.workers[0].worker_address]]
    scatter = client.scatter

    def scatter_once_to_lost_worker(data, workers, **options):
        return scatter(data, lost_workers.pop() if lost_workers else workers, **options)

    monkeypatch.setattr(client, "scatter", scatter_once_to_lost_worker)
    with ExecutorConfig(client=client).open_executor() as executor:
        assert executor.map_reduce(pow, sum, [2, 3], 2) == 13
    assert not lost_workers


def test_local_workers_restore_environment(monkeypatch):
    for name in ("OMP_NUM_THREADS", "PYTHONHASHSEED"):
        monkeypatch.delenv(name, raising=False)
    before = dict(os.environ)
    with ExecutorConfig(workers=1).open_executor() as executor:
        assert list(executor.map(os.getenv, ["OMP_NUM_THREADS"])) == ["1"]
    assert os.environ == before
