"""Prometheus metrics. Label values come from the server's own configuration, never from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("vqaprobe_requests", "Finished calls", ["method", "code"], registry=registry)
        self.request_seconds = Histogram(
            "vqaprobe_request_seconds", "Time per call", ["method"], buckets=_SECONDS, registry=registry
        )
        self.items = Counter("vqaprobe_items", "Items received", ["model", "outcome"], registry=registry)
        self.variants = Counter(
            "vqaprobe_variants", "Variants answered, repeats included", ["model"], registry=registry
        )
        self.stage_seconds = Histogram(
            "vqaprobe_stage_seconds", "Time per stage", ["model", "stage"], buckets=_SECONDS, registry=registry
        )
        self.tile_pairs = Histogram(
            "vqaprobe_tile_pairs",
            "Image-text pairs per graph call",
            ["model", "graph"],
            buckets=[2**n for n in range(15)],
            registry=registry,
        )
        self.queued_pairs = Gauge(
            "vqaprobe_queued_pairs", "Pairs waiting for a tile", ["model", "graph"], registry=registry
        )
