"""`leveret serve`."""

import os
from pathlib import Path
from typing import Any

import click

from leveret.cli.parameters import add_config_options, get_explicit_options
from leveret.errors import SettingsError
from leveret.io.atomic import check_outputs
from leveret.serving.listening import ServerConfig, create_listener, format_address, log_message

_TOKEN_VARIABLE = "LEVERET_TOKEN"


@add_config_options(ServerConfig)
@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("--learn", is_flag=True, help="Train on the examples posted to /learn, and save to MODEL.")
@click.option(
    "--token-file",
    metavar="FILE",
    help=f"A file with the bearer token that /learn and /reload require; or set {_TOKEN_VARIABLE}.",
)
def command(*, model_path: str, learn: bool, token_file: str | None, **options: Any) -> None:
    """Serve a model of any kind over HTTP.

    POST {"example": ...} or {"examples": [...]} to /predict. There are also /health, /metrics and /reload.
    """
    try:
        from leveret.serving.http_api import ModelService  # noqa: PLC0415 (optional extra)
        from leveret.serving.http_server import run_http_server  # noqa: PLC0415 (optional extra)
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"serving requires {error.name}; install it with: pip install 'leveret[serve]'"
        ) from None
    config = ServerConfig(**get_explicit_options(ServerConfig, options))
    if learn:
        check_outputs([model_path])
    elif options["checkpoint_seconds"] is not None:
        raise SettingsError("`checkpoint_seconds` requires `learn`")
    service = ModelService(model_path, config, learn=learn, token=_read_token(token_file))
    with create_listener(config) as listener:
        log_message(f"serving the {service.kind} model {model_path} at http://{format_address(listener)}")
        run_http_server(service, config, listener)


def _read_token(path: str | None) -> str | None:
    text = Path(path).read_text("utf-8-sig", "replace") if path else os.environ.get(_TOKEN_VARIABLE)
    if text is None:
        return None
    token = text.strip()
    if not (token and text.isascii() and token.isprintable()):
        raise SettingsError(f"{path or _TOKEN_VARIABLE}: the token must be one line of ASCII characters")
    return token
