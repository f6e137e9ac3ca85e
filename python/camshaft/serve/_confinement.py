"""Keeps Ray to loopback. It has settings for only some of that, so tests/serve checks the whole."""

import os

_LOOPBACK = "127.0.0.1"
_BIND = "add_port_to_grpc_server"


def confine_ray() -> None:
    """Keeps a Ray instance that this process starts from now on to loopback, with nothing sent outside."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Despite its name this works on Linux, and is Ray's only switch for binding every port to loopback.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

    from ray._private import node, ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray may have read the variable already.
    # With the dashboard and reporting both off, Ray still starts the dashboard's process, whose one remaining
    # act is to ask the clouds' metadata addresses where it runs. No setting prevents that.
    node.Node.start_api_server = lambda *_, **__: None


def confine_replica() -> None:
    """Ray Serve gives each replica a port on every interface, even where its node has only loopback."""
    import ray
    from ray.serve._private import replica

    if ray.util.get_node_ip_address() == _LOOPBACK and (bind := getattr(replica, _BIND, None)):
        setattr(replica, _BIND, lambda server, address: bind(server, address.replace("[::]", _LOOPBACK)))
