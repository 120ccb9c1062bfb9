"""`mcp` and `serve`."""

import html
import tempfile
import threading
import webbrowser
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rickhouse.api import Rickhouse
from rickhouse.cli import options as o
from rickhouse.cli.import_command import watch_notes
from rickhouse.cli.output import print_text
from rickhouse.connections.local import LocalConnection
from rickhouse.domain.auth import Scope
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.handlers.oauth.metadata import read_provider
from rickhouse.handlers.sign_in import CODE_LIFETIME_MINUTES, SignInSession
from rickhouse.handlers.urls import is_loopback, parse_base_url
from rickhouse.messages.operation_table import Operation
from rickhouse.settings import Settings

DEFAULT_PORT = 8765
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")]


def serve_mcp(
    projects: o.OnlyProjects = None,
    no_project: o.AndNoProject = False,
    default_project: Annotated[
        str | None,
        typer.Option(help="The project of new entries that have none. Default: the first --project."),
    ] = None,
    watch: o.Watch = None,
) -> None:
    settings, default = Settings.load(), default_project or next(iter(projects or ()), None)
    scope = o.build_scope(projects, no_project=no_project, default=default)
    if default and not scope.includes_project(default):
        raise InvalidParamsError("--default-project must be one of those given as --project.")
    with Rickhouse.from_environment() as store:
        connection = store.connection
        if scope != Scope():
            connection.restrict_scope(scope)
            if scope.is_limited and (granted_projects := store.status().projects) != scope.projects:
                granted_names = Scope(projects=granted_projects).format_projects() or "none"
                raise InvalidParamsError(
                    f"The token lacks access to a project in --project. It has access to: {granted_names}."
                )
        if isinstance(connection, LocalConnection):
            connection.context = replace(connection.context, transport="stdio")
            threading.Thread(target=connection.warm_up).start()

        def execute_tool(operation: Operation, arguments: object) -> str:
            if operation.name == "search" and isinstance(arguments, dict):
                arguments = arguments | {"ranking": arguments.get("ranking") or settings.explicit_ranking}
            return connection.execute_json(operation, arguments)

        from rickhouse.mcp.stdio import serve_stdio

        with watch_notes(store, watch):
            serve_stdio(execute_tool)


def serve_http(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = DEFAULT_PORT,
    require_token: Annotated[
        bool,
        typer.Option(
            "--require-token/--no-token",
            help="With --no-token, everyone who can reach the port may read and write. On loopback only.",
        ),
    ] = True,
    public_url: Annotated[
        str | None,
        typer.Option(help="The address of a reverse proxy in front of this server. Default: the OAuth URL."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the web UI, signed in.")] = True,
    watch: o.Watch = None,
) -> None:
    settings = Settings.load()
    if settings.url:
        raise InvalidParamsError(
            "RICKHOUSE_URL is set: open that address, or unset it to serve the local store."
        )
    with closing(LocalConnection(settings)) as store, watch_notes(Rickhouse(store), watch):
        serve_store(store, host, port, require_token=require_token, browser=browser, public_url=public_url)


def serve_store(
    store: LocalConnection,
    host: str,
    port: int,
    *,
    require_token: bool = True,
    browser: bool = True,
    public_url: str | None = None,
) -> None:
    from rickhouse.handlers import local_server

    on_loopback = is_loopback(host)
    public_url = parse_base_url(public_url, "--public-url") if public_url else None
    if not require_token and (public_url or not on_loopback):
        raise InvalidParamsError("--no-token requires a loopback --host and no --public-url.")
    if provider := read_provider(store.context):
        # A proxy that rewrites the Host header would give every visitor the owner's access.
        if not require_token:
            raise InvalidParamsError(
                f"--no-token would disable sign-in at {provider.resource}. "
                "Omit it, or run `rickhouse oauth disable` and stop the proxy."
            )
        public_url = public_url or provider.resource
    store.context.without_cache().check_model()
    sign_in = SignInSession() if require_token else None
    with (
        local_server.open_listener(host, port) as listener,
        tempfile.TemporaryDirectory(prefix="rickhouse-") as private_directory,
    ):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print_text(f"Serving on {address} (Ctrl+C stops it)")
        address = public_url or address
        if sign_in:
            address = f"{address}/#/sign-in/{sign_in.code}"
            print_text(f"Sign in at {address} (it works once, within {CODE_LIFETIME_MINUTES} minutes)")
        threading.Thread(target=store.warm_up).start()
        if browser:
            _open_in_browser(address, Path(private_directory))
        local_server.run_server(
            local_server.LocalServer(store.context, sign_in, on_loopback=on_loopback, public_url=public_url),
            listener,
        )


def _open_in_browser(address: str, private_directory: Path) -> None:
    """Redirect through a private file, since process arguments would expose the sign-in code."""
    redirect_path = private_directory / "open.html"
    redirect_path.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(address)}">', "utf-8")
    threading.Thread(target=webbrowser.open, args=[redirect_path.as_uri()], daemon=True).start()
