import shlex
import sys
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, announce_new_registry, as_bad_parameter, registry_option
from registry.cli.output import bold, emit, line, note
from registry.records.errors import BadInput

if TYPE_CHECKING:
    from registry.records.config import Location


def _check_hosts(_: click.Context, __: click.Parameter, hosts: tuple[str, ...]) -> tuple[str, ...]:
    from registry.records.webhook_hosts import parse_listed_host

    with as_bad_parameter():
        return tuple(str(parse_listed_host(host)) for host in hosts)


def _how_to_make_a_token(location: "Location") -> str:
    command = "registry token create NAME --role admin"
    if location.database or location.storage:  # their addresses may hold passwords
        return f"Make a token, with the same ONNX_REGISTRY_* variables set: {command}"
    return f"Make a token with: {command} --registry {shlex.quote(location.address)}"


def _size(_: click.Context, __: click.Parameter, text: str) -> int:
    from registry.records.units import parse_quantity

    try:
        return max(0, int(parse_quantity(text)))
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a size such as 2GB.") from None


@click.command(cls=Command, short_help="Serve the registry to a team.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on; 0.0.0.0 for all.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port to listen on; 0 picks a free one.",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    default=1,
    envvar="ONNX_REGISTRY_WORKERS",
    help="The number of worker processes.",
)
@click.option(
    "--idle-timeout",
    type=click.IntRange(1),
    default=75,  # longer than a load balancer usually keeps an idle connection
    show_default=True,
    envvar="ONNX_REGISTRY_IDLE_TIMEOUT",
    metavar="SECONDS",
    help="Drop a connection that makes no progress for this long.",
)
@click.option(
    "--public-url",
    envvar="ONNX_REGISTRY_PUBLIC_URL",
    metavar="URL",
    help="The URL that users reach the server at, if it is behind a proxy.",
)
@click.option(
    "--allowed-host",
    multiple=True,
    envvar="ONNX_REGISTRY_ALLOWED_HOSTS",
    help="An extra host name to accept in the Host header.",
)
@click.option(
    "--anonymous-read", is_flag=True, envvar="ONNX_REGISTRY_ANONYMOUS_READ", help="Let anyone read without a token."
)
@click.option(
    "--webhook-host",
    "webhook_hosts",
    multiple=True,
    envvar="ONNX_REGISTRY_WEBHOOK_HOSTS",
    metavar="HOST[:PORT]",
    callback=_check_hosts,
    help="A host that webhooks may call; without a port, on any port. Default: none.",
)
@click.option(
    "--direct-downloads",
    is_flag=True,
    envvar="ONNX_REGISTRY_DIRECT_DOWNLOADS",
    help="Let clients get chunks straight from S3, by addresses that work for five minutes.",
)
@click.option(
    "--chunk-cache",
    default="2GB",
    show_default=True,
    envvar="ONNX_REGISTRY_CHUNK_CACHE",
    metavar="SIZE",
    callback=_size,
    help="How much of the temporary folder may hold copies of recent chunks; 0 for none.",
)
def serve(
    host: str,
    port: int,
    workers: int,
    idle_timeout: int,
    public_url: str | None,
    allowed_host: tuple[str, ...],
    anonymous_read: bool,
    webhook_hosts: tuple[str, ...],
    direct_downloads: bool,
    chunk_cache: int,
) -> None:
    """\b
      registry serve
      registry serve --host 0.0.0.0 --public-url https://models.example.com

    Serve the web pages and the HTTP API. In a terminal it prints a link that signs you in; everyone else needs a
    token from `registry token create`.
    """
    from msgspec.structs import replace

    from registry.records.config import locate
    from registry.server.serve import prepare, run_server
    from registry.server.sessions import OneTimeLink
    from registry.server.state import Options

    location = replace(locate(registry_option()), webhook_hosts=webhook_hosts)
    public = locate(public_url) if public_url else None
    if location.is_remote:
        raise BadInput(f"{location.address} is another server. Say which folder to serve with --registry.")
    if public and not public.is_remote:
        raise click.BadParameter("it must start with http:// or https://.", param_hint="--public-url")
    if direct_downloads and not (location.storage or "").startswith("s3://"):
        raise BadInput("--direct-downloads needs a store in S3. Set ONNX_REGISTRY_STORAGE to s3://bucket/prefix.")
    link = OneTimeLink() if sys.stderr.isatty() else None  # the secret must never reach a log file
    with announce_new_registry(registry_option()):
        has_tokens = prepare(location)

    def ready(address: str) -> None:
        emit({"url": address}, lambda _: [line("Serving at ", bold(address))])
        if link:
            click.echo(line("Sign in, once, with ", bold(f"{address}/login#{link.secret}")), err=True)
        if link or not has_tokens:
            note(("" if has_tokens else "There is no token yet. ") + _how_to_make_a_token(location))

    options = Options(
        location,
        host,
        public.address if public else None,
        allowed_host,
        anonymous_read,
        link,
        direct_downloads,
        chunk_cache,
    )
    run_server(options, port, workers, idle_timeout, ready)
