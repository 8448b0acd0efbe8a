"""Workers on loopback, behind a router with its configuration from deploy/."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from programs import CAIRN, Argument
from servers import Server, free_port, running, serving

DEPLOY = Path(__file__).resolve().parent.parent / "deploy"
# pip puts sglang-router beside Python, and Debian puts haproxy outside a user's PATH.
ROUTER_PATH = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}:/usr/sbin"

Workers = dict[str, Server]  # By the model's name in their answers.
Router = Callable[[Workers], AbstractContextManager[Server]]


@contextmanager
def workers_of(model: Path, *flags: Argument, count: int = 3) -> Iterator[Workers]:
    command: list[Argument] = [CAIRN, "serve", "-m", model, "-t", 1, *flags]
    command += ["-ctk", "kvarn4", "-ctv", "kvarn4", "--spec-type", "none"]
    command.append("--no-idle-prefill")  # Its tokens would count as reused.
    command += ["--reasoning-loop-guard", "off"]  # Random weights loop, and must go on.
    names = [f"worker-{number}" for number in range(1, count + 1)]
    with ExitStack() as stack:
        yield {name: stack.enter_context(serving([*command, "--alias", name])) for name in names}


def find_haproxy() -> str | None:
    return shutil.which("haproxy", path=ROUTER_PATH)


@contextmanager
def haproxy(workers: Workers) -> Iterator[Server]:
    ports = [free_port(), *(worker.port for worker in workers.values())]
    text = (DEPLOY / "haproxy.cfg").read_text()
    for shipped, port in zip(range(8080, 8084), ports, strict=True):
        text = text.replace(f"127.0.0.1:{shipped}", f"127.0.0.1:{port}")
    with tempfile.NamedTemporaryFile("w") as configuration:
        print(text, file=configuration, flush=True)
        with running([find_haproxy() or "haproxy", "-f", configuration.name], ports[0]) as router:
            yield router


def gateway(workers: Workers, *flags: Argument) -> AbstractContextManager[Server]:
    def knows_every_worker(router: Server) -> bool:
        return (router.get("/readiness") or {}).get("healthy_workers") == len(workers)

    port = free_port()
    command: list[Argument] = [DEPLOY / "sglang-gateway.sh", *flags, "--port", port]
    command += ["--prometheus-port", free_port()]
    command += ["--worker-urls", *(worker.url for worker in workers.values())]
    env = os.environ | {"PATH": ROUTER_PATH, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    return running(command, port, knows_every_worker, env)


def round_robin(workers: Workers) -> AbstractContextManager[Server]:
    return gateway(workers, "--policy", "round_robin")
