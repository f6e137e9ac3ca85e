from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `camshaft serve` that are not the engine's own."""

    name: str
    host: str
    port: int
    route: str
    address: str | None
    replicas: int
    gpus_per_replica: float | None
    max_delay: float
    """In milliseconds."""
    max_request: int
    max_queue: int
