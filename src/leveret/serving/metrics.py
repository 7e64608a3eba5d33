"""The Prometheus metrics of the HTTP server."""

import functools

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
)

_LATENCY_BUCKETS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)


class ServerMetrics:
    MEDIA_TYPE = CONTENT_TYPE_LATEST

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.predicted_examples = Counter(
            "leveret_examples_predicted", "Examples predicted.", registry=registry
        )
        self.learned_examples = Counter("leveret_examples_learnt", "Examples trained on.", registry=registry)
        self.open_connections = Gauge("leveret_connections", "Open connections.", registry=registry)
        latency = Histogram(
            "leveret_request_seconds",
            "Request latency.",
            ["endpoint", "status"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._get_latency_histogram = functools.cache(latency.labels)

    def record_request(self, endpoint: str, status: int, seconds: float) -> None:
        self._get_latency_histogram(endpoint, status).observe(seconds)

    def render_text(self) -> bytes:
        return generate_latest(self._registry)
