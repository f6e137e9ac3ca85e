"""Puts an engine on Ray Serve, and takes it off again."""

import hashlib
import logging
import math
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray import serve

from .._errors import ArgumentError, DeviceError, Error
from .._options import Options
from ._confinement import confine_ray
from ._packing import PackedEngine
from ._replica import Ledger, Replica
from ._settings import Settings
from ._stacking import Stacking

_PARTS_OF_A_GPU = 10_000  # The finest that Ray counts.
_SERVE_VARIABLES = {
    # Otherwise replicas on other nodes idle until those beside the proxy are full.
    "RAY_SERVE_PROXY_PREFER_LOCAL_NODE_ROUTING": "0",
    # On a busy machine, Serve's own patience has it kill a proxy that is still importing.
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
    "PYTHONWARNINGS": "ignore::DeprecationWarning",  # Serve's own calls into Ray.
}

_log = logging.getLogger("camshaft")


@contextmanager
def deployed(
    engine: PackedEngine, device: str, options: Options, stacking: Stacking, settings: Settings
) -> Iterator[str]:
    """Gives the service's URL once every replica is ready. `device` is what the engine was built on."""
    threads = options.get("threads") or _usual_threads(settings)
    # Ray starts an idle Python for each CPU that it is told of, so our own hears of one for each replica.
    cpus = threads if settings.address else 1
    with ExitStack() as undo:
        undo.callback(ray.shutdown, wait_for_processes=True)
        on_termination = signal.getsignal(signal.SIGTERM)
        _join_ray(settings, options.get("device", "auto"))
        signal.signal(signal.SIGTERM, on_termination)  # Ray has put in one that reports a crash.
        gpus = _gpus_per_replica(settings, device)
        _check_room(settings, {"CPU": cpus, "GPU": gpus})
        application = _application_for(settings.name)
        ledger = _claim(application, settings.name)
        url = _start_serve(settings, undo)

        # Ray shows each replica its own GPU alone.
        options = {**options, "threads": threads, "device": "cuda" if gpus else "cpu"}
        deployment = serve.deployment(
            Replica,
            num_replicas=settings.replicas,
            ray_actor_options={"num_cpus": cpus, "num_gpus": gpus},
            max_ongoing_requests=max(2 * stacking.most_rows, 16),  # One batch fills while another runs.
            max_queued_requests=settings.max_queue,
            max_constructor_retry_count=3,
            health_check_period_s=2,
            graceful_shutdown_wait_loop_s=0.2,
        ).bind(ray.put(engine), options, stacking, settings, ledger)
        del engine  # Ray has it now.
        undo.callback(serve.delete, application)
        try:
            serve.run(deployment, name=application, route_prefix=settings.route, logging_config=_logging())
        except (RuntimeError, serve.exceptions.RayServeException) as error:
            raise Error(
                f"Ray Serve could not deploy the model: {error}\n"
                "  hint: each node needs this release and any plugins, and each model its own --route"
            ) from None
        yield url


def _usual_threads(settings: Settings) -> int:
    """A cluster's cores are not all ours to take."""
    return 1 if settings.address else max(len(os.sched_getaffinity(0)) // settings.replicas, 1)


def _logging() -> dict[str, Any]:
    return {
        "log_level": "INFO" if _log.isEnabledFor(logging.DEBUG) else "WARNING",
        "enable_access_log": False,
    }


def _join_ray(settings: Settings, device: str) -> None:
    level = _logging()["log_level"]
    logging.getLogger("ray.serve").setLevel(level)
    if not sys.stderr.isatty():
        os.environ.setdefault("RAY_COLOR_PREFIX", "0")
    if settings.address:
        try:
            ray.init(settings.address, logging_level=level)
        except (OSError, RuntimeError, ValueError) as error:
            raise Error(
                f"cannot join a Ray cluster at {settings.address}: {error}\n"
                "  hint: run this on one of its nodes, with the address that `ray start --head` printed"
            ) from None
        return
    confine_ray()
    if number := device.partition(":")[2]:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(number)] if visible else number
    ray.init("local", num_cpus=settings.replicas, include_dashboard=False, logging_level=level)


def _gpus_per_replica(settings: Settings, device: str) -> float:
    if settings.gpus_per_replica is not None:
        return settings.gpus_per_replica
    if device == "cpu":
        return 0
    if settings.address:
        return 1
    sharers = math.ceil(settings.replicas / max(ray.cluster_resources().get("GPU", 0), 1))
    return _PARTS_OF_A_GPU // sharers / _PARTS_OF_A_GPU


def _check_room(settings: Settings, per_replica: dict[str, float]) -> None:
    for resource, amount in per_replica.items():
        needed, present = amount * settings.replicas, ray.cluster_resources().get(resource, 0)
        if needed <= present + 1e-6:
            continue
        shortage = f"the replicas need {needed:g} {resource}s, but Ray has {present:g}"
        if not settings.address:
            raise DeviceError(
                f"{shortage}\n  hint: lower --replicas or --gpus-per-replica, or use --device cpu"
            )
        _log.warning("%s: waiting for the cluster to grow", shortage)


def _application_for(model: str) -> str:
    """Serve puts this in file names, and in metrics, where a letter beyond ASCII stalls its controller."""
    is_plain = re.fullmatch(r"[\w.-]{1,64}", model, re.ASCII)
    return f"camshaft-{model if is_plain else hashlib.sha256(model.encode()).hexdigest()[:16]}"


def _claim(application: str, model: str) -> Any:
    """The ledger lives as long as this process, so its name also says that the application is taken."""
    actor = ray.remote(num_cpus=0, max_restarts=-1)(Ledger)
    try:
        return actor.options(name=application, namespace="camshaft").remote()
    except ValueError:
        raise ArgumentError(
            f"the cluster already serves {model!r}\n  hint: stop that, or give another --name and --route"
        ) from None


def _start_serve(settings: Settings, undo: ExitStack) -> str:
    client = serve.context._get_global_client(raise_if_no_controller_running=False)
    if client is None:
        undo.callback(_stop_serve_if_idle)
        try:
            serve.start(
                proxy_location="HeadOnly",
                http_options={"host": settings.host, "port": settings.port},
                logging_config=_logging(),
                controller_options={"runtime_env": {"env_vars": _SERVE_VARIABLES}},
            )
        except (ray.exceptions.RayError, TimeoutError) as error:
            raise Error(
                f"Ray Serve did not start: {error}\n"
                f"  hint: port {settings.port} must be free on the head node; --verbose shows Ray's log"
            ) from None
        host, port = settings.host, settings.port
    else:
        host, port = client.http_config.host, client.http_config.port
        if (host, port) != (settings.host, settings.port):
            _log.warning("Ray Serve was running already, and keeps its own host and port")
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{settings.route.rstrip('/')}"


def _stop_serve_if_idle() -> None:
    """Others may have come to use it."""
    if not serve.status().applications:
        serve.shutdown()
