import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leveret
from leveret import Model, Policy, SettingsError, Tagger
from leveret.cli.main import run
from leveret.serving.http_api import INVALID_EXAMPLE_ERRORS, ModelService
from leveret.serving.listening import ServerConfig
from leveret.serving.model_handlers import LabeledExample, load_handler
from tests.serving.conftest import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
ROWS = pd.read_csv(EXAMPLES / "kiln.csv").drop(columns="strength").head(3).to_dict("records")
MATRIX = np.random.default_rng(0).normal(size=(50, 3))
DECISION = {"context": {"user": "ann"}, "actions": ["a", "b"]}


def save_constant_model(label, path="model"):
    model = Model(task="regression", label_scale=1.0, bits=10)
    model.learn([f"{label} | a"] * 200)
    model.save(path)


def save_model(kind):
    """Save a model of this kind to the file `model`, and return valid examples for it."""
    commands = {
        "classes": (
            f"train {EXAMPLES}/tickets-train.vw --quiet",
            ["|text refund invoice", {"text": ["parcel", "late"]}],
        ),
        "table": (f"train {EXAMPLES}/kiln.csv --label strength --quiet", ROWS),
        "tagger": (f"tagger {EXAMPLES}/trips-train.conll --quiet", [["from", "Oslo"], [], ["today"]]),
        "topics": (
            f"topics train {EXAMPLES}/articles.txt --topics 3 --quiet",
            ["the goal of the team", "unheard"],
        ),
        "lasso": (f"lasso {EXAMPLES}/kiln.csv --label strength --quiet", ROWS),
        "named lasso": (f"lasso {EXAMPLES}/houses-train.vw --quiet", ["| a", {"a": 1}]),
        "matrix lasso": (
            f"lasso {EXAMPLES}/sensing-A.mtx {EXAMPLES}/sensing-y.mtx --quiet",
            np.eye(100)[5:8].tolist(),
        ),
    }
    if kind in commands:
        assert run([*commands[kind][0].split(), "-o", "model"]) == 0
        return commands[kind][1]
    model = Policy() if kind == "policy" else Model()
    if kind == "policy":
        model.learn(DECISION["context"], DECISION["actions"], action="a", probability=0.5, cost=1)
    else:
        model.learn(MATRIX, MATRIX[:, 0])
    model.save("model")
    return [DECISION] if kind == "policy" else MATRIX[:2].tolist()


KINDS = ("classes", "table", "matrix", "tagger", "topics", "lasso", "named lasso", "matrix lasso")


JSON_SCALARS = [None, True, 0, -1.5, 1e39, 10**30, "", "a", "| a", "1 | a\n2 | b", "\ud800", "model", np.nan]
JSON_KEYS = ["context", "actions", "action", "probability", "cost", "temperature", "supplier", "", "\ud800"]


def generate_json(rng, depth=0):
    if depth > 2 or rng.random() < 0.3:
        return rng.choice(JSON_SCALARS)
    items = [generate_json(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.5 else {rng.choice(JSON_KEYS): item for item in items}


def compute_expected_status(handler_method, argument):
    """Apply a request to a handler in this process, whose model has received the same updates as the server's."""
    try:
        handler_method(argument)
    except INVALID_EXAMPLE_ERRORS:
        return 400
    return 200


@pytest.mark.parametrize("kind", [*KINDS, "policy"])
def test_server_matches_python_on_valid_and_fuzzed_examples(kind, start_server):
    examples = save_model(kind)
    is_trainable = "lasso" not in kind and kind != "topics"
    server = start_server("serve model --learn" if is_trainable else "serve model")
    model, handler = leveret.load("model"), load_handler("model", only_predicts=not is_trainable)
    if kind != "policy":
        data = np.array(examples) if "matrix" in kind else examples
        expected = model.transform(data) if kind == "topics" else model.predict(data)
        expected = expected.tolist() if isinstance(expected, np.ndarray) else expected
        assert server.send_request("/predict", {"examples": examples}) == (200, {"predictions": expected})
        assert server.send_request("/predict", {"example": examples[0]}) == (200, {"prediction": expected[0]})
    assert server.send_request("/predict", {"examples": []}) == (200, {"predictions": []})
    rng = random.Random(kind)
    for _ in range(150):
        example = generate_json(rng)
        if isinstance(examples[0], dict) and rng.random() < 0.5:
            example = {**examples[0], rng.choice(list(examples[0])): example}
        status, reply = server.send_request("/predict", {"examples": [example]})
        assert status == compute_expected_status(handler.predict, [example]), example
        assert status == 400 or len(reply["predictions"]) == 1, example
        body = {"example": rng.choice([example, examples[0]]), "label": generate_json(rng, 2)}
        expected_status = 403
        if is_trainable:
            expected_status = compute_expected_status(
                handler.learn_example, LabeledExample(**body, importance=None)
            )
        assert server.send_request("/learn", body)[0] == expected_status, body
    assert server.send_request("/predict", {"examples": examples})[0] == 200
    assert server.terminate() == (0, "")


FEEDBACK = {**DECISION, "action": "a", "probability": 0.5, "cost": 1}
# By model kind: the example, the label, the importance and the status.
LEARN_CASES = {
    "classes": [
        ("billing |text refund", None, None, 200),
        ({"text": ["refund"]}, "billing", 2, 200),
        ("|text refund", "billing", None, 400),
        ({"text": ["refund"]}, None, None, 400),
        ({"text": ["refund"]}, "billing", "2", 400),
        ("model", None, None, 400),
    ],
    "matrix": [
        ([1, 2, 3], 1.5, None, 200),
        ([1, 2, 3], None, None, 400),
        ([1, "2", 3], 1.5, None, 400),
        ({"a": 1}, 1.5, None, 400),
    ],
    "tagger": [
        (["via"], ["O"], None, 200),
        (["via"], ["O"], 2, 400),
        (["via"], [1.5], None, 400),
        (["via"], "O", None, 400),
        ("via", ["O"], None, 400),
    ],
    "policy": [
        (FEEDBACK, None, 2, 200),
        (FEEDBACK, 1, None, 400),
        (DECISION, None, None, 400),
        ({**FEEDBACK, "probability": 0}, None, None, 400),
        ({**FEEDBACK, "unknown": 0}, None, None, 400),
    ],
}


@pytest.mark.parametrize("kind", LEARN_CASES)
def test_learn_validates_example_label_and_importance(kind, start_server):
    save_model(kind)
    server = start_server("serve model --learn")
    for example, label, importance, status in LEARN_CASES[kind]:
        body = {"example": example, "label": label, "importance": importance}
        assert server.send_request("/learn", body)[0] == status, body


@pytest.mark.parametrize(
    ("kind", "command", "message"),
    [
        (
            "topics",
            "predict model data.vw",
            "is a topic model, which predicts no labels; use `leveret topics infer`",
        ),
        (
            "topics",
            "evaluate model data.vw",
            "is a topic model, which predicts no labels; use `leveret topics show`",
        ),
        ("tagger", "explain model", "is a tagger; only online and Lasso models"),
        ("tagger", "export model --vw -o copy", "is a tagger; --vw requires an online model"),
        ("lasso", "export model -o copy", "is a Lasso model; only online models and taggers"),
        ("lasso", "predict model data.vw --workers 2", "is a Lasso model; --workers and --cluster require"),
        ("lasso", "serve model --learn --port 0", "--learn is not supported with a lasso model"),
    ],
)
def test_unsupported_operation_names_model_kind(kind, command, message, run_cli, write_file):
    save_model(kind)
    write_file("data.vw", "1 | a\n")
    result = run_cli(command)
    assert result.status == 1
    assert message in result.stderr


def test_policy_samples_actions_and_learns_from_feedback(start_server):
    save_model("policy")
    server = start_server("serve model --learn")
    for _ in range(6):
        choices = server.send_request("/predict", {"examples": [DECISION] * 100})[1]["predictions"]
        feedback = [{**DECISION, **choice, "reward": 5 * (choice["action"] == "a")} for choice in choices]
        assert server.send_request("/learn", {"examples": feedback}) == (200, {"learnt": 100})
    overflowing = {**DECISION, "action": "a", "probability": 1e-30, "cost": 1e9}
    assert server.send_request("/learn", {"example": overflowing})[0] == 400
    choices = server.send_request("/predict", {"examples": [DECISION] * 9})[1]["predictions"]
    assert {"action": "a", "probability": pytest.approx(0.975)} in choices


@pytest.mark.parametrize(
    ("kind", "example", "label"),
    [("classes", {"text": ["voucher"]}, "gifts"), ("tagger", ["via"], ["B-VIA"]), ("table", ROWS[0], 70.0)],
)
def test_updates_are_saved_on_shutdown(kind, example, label, start_server):
    save_model(kind)
    server = start_server("serve model --learn")
    assert server.send_request("/learn", {"examples": [example] * 200, "labels": [label] * 200}) == (
        200,
        {"learnt": 200},
    )
    assert server.terminate() == (0, "")
    model = leveret.load("model")
    prediction = model.tag(example) if isinstance(model, Tagger) else model.predict(example)
    assert prediction == (pytest.approx(label, abs=3) if kind == "table" else label)


def test_checkpoint_does_not_overwrite_replaced_model(start_server):
    save_constant_model(1)
    server = start_server("serve model --learn --checkpoint-seconds 0.05")
    server.send_request("/learn", {"examples": ["2 | a"] * 500})
    wait_until(lambda: leveret.load("model").predict("| a") > 1.9)
    save_constant_model(7)
    server.send_request("/learn", {"examples": ["3 | a"] * 500})
    assert server.send_request("/reload", "") == (200, {"version": 2})
    assert server.send_request("/predict", {"example": "| a"})[1]["prediction"] == pytest.approx(7, abs=0.1)
    (fallback_path,) = Path().glob("model.learnt-*")
    assert leveret.load(fallback_path).predict("| a") == pytest.approx(3, abs=0.1)


def test_reload_is_atomic_and_keeps_old_model_on_failure(start_server):
    save_constant_model(1)
    server = start_server("serve model")

    def summarize_predictions(_):
        status, reply = server.send_request("/predict", {"examples": ["| a"] * 600})
        return status, len(set(reply["predictions"])), round(reply["predictions"][0])

    with ThreadPoolExecutor(8) as pool:
        summaries = pool.map(summarize_predictions, range(300))
        for label in (2, 1, 2):
            save_constant_model(label)
            assert server.send_request("/reload", "")[0] == 200
        assert set(summaries) <= {(200, 1, 1), (200, 1, 2)}
    Path("model").write_bytes(Path("model").read_bytes()[:-9])
    status, reply = server.send_request("/reload", "")
    assert (status, "damaged" in reply["error"], summarize_predictions(0)) == (500, True, (200, 1, 2))
    save_constant_model(3)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: summarize_predictions(0) == (200, 1, 3))


def test_invalid_requests_get_error_messages_and_are_counted(start_server, write_file):
    save_constant_model(1)
    write_file("private.vw", "1 | a\n")
    server = start_server("serve model --learn --max-request-bytes 5000")
    for path, body, status, message in [
        ("/predict", "{", 400, "not JSON"),
        ("/predict", "[" * 4000, 400, "not JSON"),
        ("/predict", ["| a"], 400, "send an object"),
        ("/predict", {"example": "| a", "label": 1}, 400, "send an object with example,"),
        ("/predict", {"examples": "| a"}, 400, "must be a list"),
        ("/predict", {"example": "private.vw"}, 400, "with a pipe character"),
        ("/predict", {"examples": ["| a"] * 300 + ["| a:3kg"]}, 400, "example 300 (from 0)"),
        ("/predict", {"example": "| " + "a " * 3000}, 413, "5,000 bytes"),
        ("/predict", iter([b" " * 3000] * 2), 413, "5,000 bytes"),
        ("/predict", None, 405, "Not Allowed"),
        ("/other", None, 404, "Not Found"),
        ("/learn", {"example": "| a"}, 400, "no label"),
        ("/learn", {"example": "1e30 | a:1e30"}, 400, "scale them down"),
        ("/learn", {"examples": ["1 | a", "x | a"]}, 400, "the preceding examples were learned"),
        ("/learn", {"examples": [{"a": 1}], "labels": []}, 400, "one item per example"),
    ]:
        actual_status, reply = server.send_request(path, body)
        assert (actual_status, message in reply["error"]) == (status, True), reply
    assert server.send_request("/health")[1] == {
        "status": "ok",
        "kind": "online",
        "version": 1,
        "learns": True,
    }
    metrics = server.send_request("/metrics")[1]
    assert 'leveret_request_seconds_count{endpoint="predict",status="400"} 7.0' in metrics
    assert "leveret_examples_learnt_total 1.0" in metrics


def test_learn_and_reload_require_authorization(start_server, write_file):
    save_constant_model(1)
    body = {"example": "1 | a"}
    assert start_server("serve model").send_request("/learn", body)[0] == 403
    assert start_server("serve model --learn").send_request("/learn", body, {"Origin": "null"})[0] == 403
    server = start_server("serve model --learn --token-file " + write_file("token", "sesame\n"))
    statuses = [
        server.send_request("/learn", body, {"Authorization": f"Bearer {token}"})[0]
        for token in ("", "sésame", "sesame")
    ]
    assert statuses == [401, 401, 200]
    assert (server.send_request("/reload", "")[0], server.send_request("/predict", body)[0]) == (401, 200)
    with pytest.raises(SettingsError, match="requires a token"):  # the service itself opens no socket
        ModelService("model", ServerConfig(host="0.0.0.0"), learn=True, token=None)


def test_connections_headers_and_idle_time_are_limited(start_server):
    save_constant_model(1)
    server = start_server("serve model --max-connections 2 --idle-seconds 1")
    with server.connect() as silent, server.connect() as slow, server.connect() as rejected:
        slow.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
        assert rejected.recv(200).startswith(b"HTTP/1.1 503")
        assert (silent.recv(1), slow.recv(1)) == (b"", b"")
    with server.connect() as oversized:
        oversized.sendall(b"GET /health HTTP/1.1\r\nX: " + b"x" * 66_000)
        assert oversized.recv(200).startswith(b"HTTP/1.1 431")
    assert server.send_chunks(b"\xff\0 nonsense\r\n\r\n").startswith("HTTP/1.1 400")
    assert server.terminate() == (0, "")


def test_request_in_progress_completes_before_shutdown(start_server):
    save_constant_model(1)
    server, body = start_server("serve model"), json.dumps({"example": "| a"})
    with server.connect() as connection:
        connection.sendall(
            f"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        )
        server.send_request("/health")
        server.process.send_signal(signal.SIGTERM)
        connection.sendall(body.encode())
        assert connection.recv(200).startswith(b"HTTP/1.1 200")
    assert server.process.wait(20) == 0


def test_overflowing_row_is_rejected(start_server):
    save_model("table")
    server = start_server("serve model --learn")
    before = server.send_request("/predict", {"example": ROWS[0]})
    for body in ({"label": 1e30}, {"label": 50, "importance": 1e30}):
        status, reply = server.send_request("/learn", {"example": ROWS[0], **body})
        assert (status, "scale them down" in reply["error"]) == (400, True)
    assert server.send_request("/learn", {"example": ROWS[0]}) == (400, {"error": "the example has no label"})
    assert server.send_request("/predict", {"example": ROWS[0]}) == before
    assert server.send_request("/learn", {"example": {**ROWS[0], "strength": 70}}) == (200, {"learnt": 1})
    assert server.send_request("/predict", {"example": ROWS[0]}) != before
