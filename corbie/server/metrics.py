"""Figures for Prometheus. They are totals: no label or count is a tenant's."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from corbie.backends.storage import Storage

_BUCKETS_S = (0.002, 0.01, 0.05, 0.25, 1, 5, 30)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("corbie_requests", "Answers.", ["status"], registry=registry)
        self._seconds = Histogram(
            "corbie_request_seconds", "Time to an answer.", buckets=_BUCKETS_S, registry=registry
        )
        self._jobs = Gauge("corbie_jobs", "Jobs now.", ["state"], registry=registry)
        self.stuck = Gauge("corbie_stuck_runs", "Runs that cannot be driven.", registry=registry)

    def count_request(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)

    def text(self, storage: Storage) -> bytes:
        for state, count in zip(("running", "queued"), storage.job_counts(), strict=True):
            self._jobs.labels(state).set(count)
        return generate_latest(self._registry)
