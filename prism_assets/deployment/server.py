"""Dagster's web server and daemons in one process, with the study's report beside them."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget, PythonFileTarget
from dagster._daemon.controller import DagsterDaemonController, create_daemon_of_type
from dagster._daemon.daemon import DagsterDaemon
from dagster._utils.log import configure_loggers
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from prism_assets.deployment.backfills import StudyBackfillDaemon
from prism_assets.pipeline.metadata import REPORT_URL
from prism_resources.storage.output_directory import OutputDirectory

LOCATION_NAME = "prism"
START_URL = f"/locations/{LOCATION_NAME}/jobs/run_study"


def serve_study(
    instance: dg.DagsterInstance,
    output_directory: OutputDirectory,
    listener: socket.socket,
    definitions_file: Path | None,
    report_ready: Callable[[], object],
) -> None:
    """Serve on `listener` until interrupted. `definitions_file` replaces PRISM's definitions."""
    configure_loggers(log_level="WARNING")
    instance.optimize_for_webserver(statement_timeout=60_000, pool_recycle=3600, max_overflow=20)
    target = (
        PythonFileTarget(str(definitions_file), None, str(Path.cwd()), LOCATION_NAME)
        if definitions_file
        else ModuleTarget("prism_assets.definitions", "defs", None, LOCATION_NAME)
    )
    with ExitStack() as stack:
        workspace = stack.enter_context(
            WorkspaceProcessContext(instance, target, dg.__version__, code_server_log_level="ERROR")
        )
        stack.callback(instance.run_launcher.dispose)
        daemon_types = instance.get_required_daemon_types()
        daemons = [stack.enter_context(_create_daemon(name, instance)) for name in daemon_types]
        stack.enter_context(DagsterDaemonController(workspace, daemons))
        app = create_app_from_workspace_process_context(workspace, live_data_poll_rate=2000)
        app.router.routes[:0] = [
            Route("/", lambda _: _redirect_to_start(workspace)),
            Route(REPORT_URL, lambda _: _respond_with_report(output_directory)),
        ]
        report_ready()
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def _create_daemon(daemon_type: str, instance: dg.DagsterInstance) -> DagsterDaemon:
    if daemon_type == StudyBackfillDaemon.daemon_type():
        return StudyBackfillDaemon({"use_threads": False})
    return create_daemon_of_type(daemon_type, instance)


def _redirect_to_start(workspace: WorkspaceProcessContext) -> Response:
    has_error = workspace.create_request_context().has_code_location_error(LOCATION_NAME)
    return RedirectResponse("/deployment/locations" if has_error else START_URL)


def _respond_with_report(output_directory: OutputDirectory) -> Response:
    """No other file is served, since tables name patients. The sandbox denies it Dagster's API."""
    try:
        page = (output_directory.root / "report.html").read_bytes()
    except FileNotFoundError:
        return PlainTextResponse("There is no report yet. Materialize the job run_study.", 404)
    headers = {
        "Content-Security-Policy": "sandbox allow-scripts allow-downloads",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(page, headers=headers)
