"""`leveret vw --daemon` and `--active`: servers for Vowpal Wabbit's line protocol."""

import os
from functools import partial

from leveret.cli.vw.active import create_active_learner
from leveret.errors import SettingsError
from leveret.io.atomic import atomic_write, check_outputs
from leveret.online.model import Model
from leveret.online.vw.flags import MODEL_FLAGS_BY_NAME, ParsedFlags
from leveret.online.vw.translation import create_learner_from_flags
from leveret.options import get_options
from leveret.serving.checkpointer import ModelCheckpointer
from leveret.serving.line_handlers import ActiveLearningHandler, PredictHandler
from leveret.serving.line_server import LineServer
from leveret.serving.listening import ServerConfig, create_listener, format_address, is_loopback, log_message

_DEFAULT_PORT = 26542
_DEFAULT_IDLE_SECONDS = 3600.0  # clients keep their connections open, and labeling takes time
_SERVER_OPTIONS = [option.name for option in get_options(ServerConfig)]
_SUPPORTED_FLAGS = {
    *_SERVER_OPTIONS,
    *MODEL_FLAGS_BY_NAME,
    *("daemon", "foreground", "pid_file", "port_file", "num_children", "active", "mellowness", "testonly"),
    *("final_regressor", "predict_only_model", "save_resume", "no_stdin", "holdout_off", "strict_parse"),
}


def run_server(flags: ParsedFlags, files: list[str]) -> None:
    _validate_flags(flags, files)
    config = _create_server_config(flags)
    learner, update_weights = create_learner_from_flags(flags), "testonly" not in flags
    handler: PredictHandler
    if "active" in flags:
        active_learner = create_active_learner(learner, flags)
        model, handler = active_learner.model, ActiveLearningHandler(active_learner)
    else:
        model = Model.from_learner(learner)
        handler = PredictHandler(model, update_weights)
    checkpointer = _create_checkpointer(model, flags) if "final_regressor" in flags else None
    is_daemon = "active" not in flags or "daemon" in flags
    with create_listener(config) as listener:
        if update_weights and not is_loopback(config.host):
            log_message("warning: anyone who can reach this port can train the model; -t prevents that")
        if "quiet" not in flags:
            log_message(f"listening on {format_address(listener)}")
            if update_weights and not checkpointer:
                log_message("without -f, updates are lost when the server stops")
        child_pid = os.fork() if is_daemon and "foreground" not in flags else None
        if child_pid == 0:
            os.setsid()
        else:
            _write_address_files(flags, pid=child_pid or os.getpid(), port=listener.getsockname()[1])
        if not child_pid:
            LineServer(handler, config, checkpointer, not is_daemon).run(listener)


def _validate_flags(flags: ParsedFlags, files: list[str]) -> None:
    if files:
        remedy = "add --simulation to take labels from a file" if "active" in flags else "omit the data file"
        raise SettingsError(f"a server reads examples from its port; {remedy}")
    if unsupported := flags.keys() - _SUPPORTED_FLAGS:
        raise SettingsError(f"--{min(unsupported)} is not supported with a server; omit it")
    if "checkpoint_seconds" in flags and "final_regressor" not in flags:
        raise SettingsError("--checkpoint_seconds requires -f")
    check_outputs(map(flags.get, ("final_regressor", "pid_file", "port_file")))
    if "initial_regressor" in flags:
        check_outputs(map(flags.get, ("pid_file", "port_file")), [flags["initial_regressor"]])


def _create_server_config(flags: ParsedFlags) -> ServerConfig:
    defaults = {
        "port": _DEFAULT_PORT,
        "idle_seconds": _DEFAULT_IDLE_SECONDS,
        "max_connections": max(flags.get("num_children", 0), ServerConfig.max_connections),
    }
    return ServerConfig(**(defaults | {name: flags[name] for name in _SERVER_OPTIONS if name in flags}))


def _create_checkpointer(model: Model, flags: ParsedFlags) -> ModelCheckpointer:
    save_model = partial(model.save, resumable="predict_only_model" not in flags)
    checkpointer = ModelCheckpointer(flags["final_regressor"], save_model)
    checkpointer.has_unsaved_changes = checkpointer.loaded_identity is None
    return checkpointer


def _write_address_files(flags: ParsedFlags, pid: int, port: int) -> None:
    for name, number in (("pid_file", pid), ("port_file", port)):
        if name in flags:
            with atomic_write(flags[name]) as stream:
                stream.write(b"%d\n" % number)
