"""The HTTP endpoints. Models run on the event loop's thread, and a large request yields between chunks."""

import asyncio
import hmac
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from leveret.errors import DataError, LeveretError, SettingsError
from leveret.reporting.messages import format_message, print_warning
from leveret.serving.checkpointer import ModelCheckpointer
from leveret.serving.listening import ServerConfig, is_loopback
from leveret.serving.metrics import ServerMetrics
from leveret.serving.model_handlers import LabeledExample, ModelHandler, TrainableHandler, load_handler

type JSONObject = dict[str, Any]

# Libraries raise these for values of a type or size that no table or feature dictionary has.
INVALID_EXAMPLE_ERRORS = (
    LeveretError,
    ValueError,
    TypeError,
    ArithmeticError,
    RecursionError,
    NotImplementedError,
)
_EXAMPLES_PER_CHUNK = 256
_MAX_BLOCKING_SECONDS = 0.005


class ModelService:
    """Serves the model in the file `path`. With `learn`, it accepts updates and saves them to that file."""

    def __init__(self, path: str, config: ServerConfig, *, learn: bool, token: str | None) -> None:
        if learn and not (token or is_loopback(config.host)):
            raise SettingsError(
                f"`learn` with `host={config.host!r}` requires a token; set `token_file` or LEVERET_TOKEN"
            )
        self._config, self._is_trainable, self._token = config, learn, token
        self._checkpointer = ModelCheckpointer(path, lambda target: self._handler.model.save(target))
        self._handler: ModelHandler = self._load_handler()
        self._version = 1
        self._write_lock = asyncio.Lock()  # held to learn, save and reload; predictions never wait for it
        self.metrics = ServerMetrics()

    @property
    def kind(self) -> str:
        return self._handler.kind

    def create_application(self) -> Starlette:
        routes = [
            self._create_post_route("predict", self._handle_predict),
            self._create_post_route("learn", self._handle_learn),
            self._create_post_route("reload", self._handle_reload),
            Route("/health", self._handle_health),
            Route("/metrics", self._handle_metrics),
        ]
        return Starlette(
            routes=routes, exception_handlers={HTTPException: _handle_error, Exception: _handle_error}
        )

    async def save_model(self) -> None:
        async with self._write_lock:
            await asyncio.to_thread(self._checkpointer.save_changes)

    async def reload_model(self) -> None:
        """Switch to the file's current model once it is fully loaded. On failure, keep the old one."""
        async with self._write_lock:
            try:
                await asyncio.to_thread(self._checkpointer.save_changes)
                identity = self._checkpointer.read_identity()
                self._handler = await asyncio.to_thread(self._load_handler)
            except (OSError, LeveretError, MemoryError) as error:
                message = f"the model was not reloaded: {error}"
                print_warning(message)
                raise HTTPException(500, format_message(message)) from None
            self._checkpointer.mark_loaded(identity)
            self._version += 1

    def _load_handler(self) -> ModelHandler:
        handler = load_handler(self._checkpointer.path, only_predicts=not self._is_trainable)
        if self._is_trainable and not isinstance(handler, TrainableHandler):
            raise SettingsError(
                f"`learn` is not supported with a {handler.kind} model, which has no online updates"
            )
        return handler

    def _create_post_route(
        self, name: str, handle_request: Callable[[Request], Awaitable[JSONObject]]
    ) -> Route:
        async def handle_and_record(request: Request) -> Response:
            start_time, status = time.perf_counter(), 500
            try:
                response = _create_json_response(await handle_request(request))
                status = 200
                return response
            except HTTPException as error:
                status = error.status_code
                raise
            finally:
                self.metrics.record_request(name, status, time.perf_counter() - start_time)

        return Route(f"/{name}", handle_and_record, methods=["POST"])

    async def _handle_health(self, _: Request) -> Response:
        return _create_json_response(
            {"status": "ok", "kind": self.kind, "version": self._version, "learns": self._is_trainable}
        )

    async def _handle_metrics(self, _: Request) -> Response:
        return Response(self.metrics.render_text(), media_type=ServerMetrics.MEDIA_TYPE)

    async def _handle_predict(self, request: Request) -> JSONObject:
        body = await self._read_body(request)
        (examples,), is_batch = _extract_columns(body, ("example",)), "examples" in body
        handler = self._handler  # a reload must not switch models within a request
        predictions = []
        for start in range(0, len(examples), _EXAMPLES_PER_CHUNK):
            if start:
                await asyncio.sleep(0)
            chunk = examples[start : start + _EXAMPLES_PER_CHUNK]
            predictions += _predict_chunk(handler, chunk, start if is_batch else None)
        self.metrics.predicted_examples.inc(len(examples))
        return {"predictions": predictions} if is_batch else {"prediction": predictions[0]}

    async def _handle_learn(self, request: Request) -> JSONObject:
        if not self._is_trainable:
            raise HTTPException(403, format_message("this server only predicts; start it with `learn=True`"))
        self._check_authorization(request)
        columns = _extract_columns(await self._read_body(request), LabeledExample._fields)
        examples = list(map(LabeledExample, *columns, strict=True))
        async with self._write_lock:
            handler = self._handler
            assert isinstance(handler, TrainableHandler)
            last_yield_time = time.perf_counter()
            for index, example in enumerate(examples):
                try:
                    handler.learn_example(example)
                except INVALID_EXAMPLE_ERRORS as error:
                    message = _format_example_error(error)
                    if len(examples) > 1:
                        message = f"example {index} (from 0): {message}; the preceding examples were learned"
                    raise HTTPException(400, message) from None
                self._checkpointer.has_unsaved_changes = True
                self.metrics.learned_examples.inc()
                if time.perf_counter() - last_yield_time > _MAX_BLOCKING_SECONDS:
                    await asyncio.sleep(0)
                    last_yield_time = time.perf_counter()
        return {"learnt": len(examples)}

    async def _handle_reload(self, request: Request) -> JSONObject:
        self._check_authorization(request)
        await self.reload_model()
        return {"version": self._version}

    def _check_authorization(self, request: Request) -> None:
        if self._token:
            credentials = request.headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(credentials, f"Bearer {self._token}".encode()):
                raise HTTPException(
                    401, "send the token as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
                )
        elif "origin" in request.headers or not is_loopback(self._config.host):
            # Browsers send Origin, and let any web page post to a local port.
            raise HTTPException(
                403, "changes from a web page or on a non-loopback address require a server with a token"
            )

    async def _read_body(self, request: Request) -> JSONObject:
        self._check_request_size(int(request.headers.get("content-length", 0)))
        content = bytearray()
        try:
            async for chunk in request.stream():
                content += chunk
                self._check_request_size(len(content))
            body = json.loads(content)
        except (ValueError, RecursionError, ClientDisconnect) as error:
            raise HTTPException(400, f"the request is not JSON: {error}") from None
        if not isinstance(body, dict):
            raise HTTPException(400, 'send an object with "example" or "examples"')
        return body

    def _check_request_size(self, byte_count: int) -> None:
        if byte_count > (limit := self._config.max_request_bytes):
            raise HTTPException(413, f"the request exceeds the limit of {limit:,} bytes; send fewer examples")


def _extract_columns(body: JSONObject, names: tuple[str, ...]) -> list[list[Any]]:
    """Return one list per name: the single value under that key, or the list under its plural."""
    is_batch, plural_names = "examples" in body, [f"{name}s" for name in names]
    if not (is_batch or "example" in body) or body.keys() - (plural_names if is_batch else names):
        raise HTTPException(400, f"send an object with {', '.join(names)}, or with {', '.join(plural_names)}")
    if not is_batch:
        return [[body.get(name)] for name in names]
    example_count = len(body["examples"]) if isinstance(body["examples"], list) else 0
    columns = [body.get(name, [None] * example_count) for name in plural_names]
    for name, column in zip(plural_names, columns, strict=True):
        if not isinstance(column, list) or len(column) != example_count:
            raise HTTPException(400, f"{name} must be a list with one item per example")
    return columns


def _predict_chunk(handler: ModelHandler, examples: list[Any], first_index: int | None) -> list[Any]:
    """`first_index` is the chunk's offset in a batch request, or None for a request with a single example."""
    try:
        return handler.predict(examples)
    except INVALID_EXAMPLE_ERRORS as error:
        message = _format_example_error(error)
    if first_index is not None:  # retry one at a time, to name the invalid example
        for index, example in enumerate(examples, first_index):
            try:
                handler.predict([example])
            except INVALID_EXAMPLE_ERRORS as error:
                raise HTTPException(
                    400, f"example {index} (from 0): {_format_example_error(error)}"
                ) from None
    raise HTTPException(400, message)


def _format_example_error(error: Exception) -> str:
    if isinstance(error, DataError):
        return error.message
    if isinstance(error, LeveretError):
        return str(error)
    return f"the example is not valid for this model ({error!s:.200})"


def _create_json_response(
    content: JSONObject, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _create_json_response({"error": error.detail}, error.status_code, error.headers)
    return _create_json_response(
        {"error": f"internal error ({type(error).__name__}); see the server's log"}, 500
    )
