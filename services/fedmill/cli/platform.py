"""The commands that run the platform itself. They need the extra ``server-cpu`` or ``server``."""

import gc
import os
import signal
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from fedmill.extras import server_extra
from fedmill_client.errors import Invalid

if TYPE_CHECKING:
    from fedmill.server import Server
    from fedmill.settings import Settings

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="Where the embedded database, the blobs and scratch files go.", show_default="fedmill-data"
    ),
]
TlsCert = Annotated[Path | None, typer.Option(help="The PEM certificate chain with which to serve HTTPS.")]
TlsKey = Annotated[Path | None, typer.Option(help="Its key, unless that is in the same file.")]
Device = Annotated[str, typer.Option(help="Where to aggregate: auto, cpu, cuda or cuda:N.")]


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    data_dir: DataDir = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_client_ca: Annotated[
        Path | None, typer.Option(help="Require client certificates that this authority signed.")
    ] = None,
    device: Device = "auto",
    processes: Annotated[
        int,
        typer.Option(
            min=1, max=256, help="Serve with this many processes, one for each core. Needs Postgres."
        ),
    ] = 1,
) -> None:
    """Start the coordinator. With no settings it is complete: SQLite, blobs and a built-in worker."""
    with server_extra("fedmill serve"):
        from fedmill import prefork
        from fedmill.coordinator.tls import Tls
        from fedmill.logs import log
        from fedmill.server import Server, listen

    if tls_cert is None and (tls_key or tls_client_ca):
        raise Invalid("--tls-key and --tls-client-ca need --tls-cert")
    _allow_many_connections()
    settings, tls = _settings(data_dir), Tls(tls_cert, tls_key, tls_client_ca) if tls_cert else None
    if processes > 1:
        prefork.check(settings)
        listener = listen(host, port)
        gc.freeze()  # So that the processes go on sharing the memory of what is imported.
        make = partial(Server, settings, host, port, tls, device, listener)
        prefork.Supervisor(processes, listener, make, _run).run()
    else:
        _run(server := Server(settings, host, port, tls, device))
        if server.needs_restart:
            os.execv(sys.executable, [sys.executable, "-m", "fedmill", *sys.argv[1:]])
    log.info("coordinator.stopped")


def _run(server: "Server") -> None:
    from fedmill.logs import log

    if server.is_first:
        token = f"in {server.admin_token_file}" if server.admin_token_file else "FEDMILL_ADMIN_TOKEN"
        log.info("coordinator.started", url=server.url, docs=f"{server.url}/docs", admin_token=token)
    # uvicorn drains on these signals and then raises them again, which must not cut the rest of the drain short.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.stop())
    # What the imports made lives for good, and what a thousand requests hold is soon freed without a collection.
    gc.freeze()
    gc.set_threshold(50_000)
    # A thread gives the GIL up several times for each statement, and under load waits this long to get it back.
    sys.setswitchinterval(0.001)
    server.run()
    if server.needs_restart:
        log.warning("coordinator.restarting", reason="its GPU cannot be used again by the same process")


def worker(
    device: Device = "auto",
    threads: Annotated[
        int | None,
        typer.Option(min=1, help="Threads for a job.", show_default="one a core, as memory allows"),
    ] = None,
    data_dir: DataDir = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only say whether a worker on this host is alive.")
    ] = False,
    metrics_host: Annotated[str, typer.Option(help="The address on which to serve /metrics.")] = "127.0.0.1",
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve /metrics for Prometheus on this port.")
    ] = None,
) -> None:
    """Start a Celery worker, which aggregates rounds."""
    with server_extra("fedmill worker"):
        from fedmill.worker import celery_worker, monitoring

    settings = _settings(data_dir)
    if check:
        if not celery_worker.is_healthy(settings):
            raise Invalid("no worker on this host has sent a heartbeat lately")
        return
    with ExitStack() as stack:
        if metrics_port is not None:
            stack.enter_context(monitoring.serving(settings, metrics_host, metrics_port))
        code = celery_worker.run(settings, device, threads)
    raise typer.Exit(code)


def migrate(data_dir: DataDir = None) -> None:
    """Bring the database to this release's schema. `serve` does this by itself on SQLite."""
    store = _settings(data_dir).open_store()
    store.migrate()
    store.check_database()
    store.close()
    print("The database has this release's schema.")


def demo(
    rounds: Annotated[int, typer.Option(min=1)] = 20,
    stay: Annotated[
        bool, typer.Option("--stay", help="Keep the coordinator up, to show the dashboard.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default="any that is free")] = 0,
    device: Device = "auto",
    secure: Annotated[
        bool,
        typer.Option("--secure", help="Mask the updates, so that the coordinator can read only their sum."),
    ] = False,
) -> None:
    """Train a real model across eight sites over HTTP, and compare it with training alone and pooled."""
    with server_extra("fedmill demo"):
        from fedmill.simulation.demo import run_demo

    run_demo(Console(highlight=False), rounds, stay, port, device, secure)


def _settings(data_dir: Path | None) -> "Settings":
    with server_extra("this command"):
        from fedmill import logs
        from fedmill.settings import load_settings

    settings = load_settings(data_dir=data_dir)
    logs.configure(settings.log_format, settings.log_level)
    return settings


def _allow_many_connections() -> None:
    """Every waiting site is a socket, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 20)), hard))
