"""Commands that start the web app."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import sfumato
from sfumato.cli.app import CollectionOption, FormatOption, OutputFormat, app
from sfumato.cli.options import CATALOGUE_OPTIONS, to_add_kwargs, with_options
from sfumato.cli.output import print_frame, print_message

HostOption = Annotated[str, typer.Option(help="Listen on this address. Any address but loopback requires a token.")]
PortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Listen on this port. The default is 8642, or else a free port.")
]
BrowserOption = Annotated[bool, typer.Option(help="Open the app in a browser.")]


def print_version(is_requested: bool) -> None:
    """Print the version and exit, if --version was passed."""
    if is_requested:
        typer.echo(f"sfumato {sfumato.__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def open_app_by_default(
    context: typer.Context,
    port: PortOption = None,
    browser: BrowserOption = True,
    collection: CollectionOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    # There is no docstring, because Typer would show it in place of the application's help.
    if context.invoked_subcommand is None:
        sfumato.serve(sfumato.Collection(collection), port=port, browser=browser)
    elif port is not None or collection or not browser:
        raise typer.BadParameter(f"Give the options after {context.invoked_subcommand!r}.")


@app.command("open")
@with_options(*CATALOGUE_OPTIONS)
def open_sources(
    sources: Annotated[list[str], typer.Argument(help="The folders, pictures and IIIF URLs to add.")],
    host: HostOption = "127.0.0.1",
    port: PortOption = None,
    browser: BrowserOption = True,
    collection: CollectionOption = None,
    **options: Any,
) -> None:
    """Open the app, and add pictures in the background.

    The catalogue's columns are detected from their headers. The column options override that choice.
    """
    from sfumato.collection.ingest.add import check_sources_exist

    catalogue = options.get("catalogue")
    check_sources_exist([*sources, catalogue] if catalogue else [*sources])
    works = sfumato.Collection(collection)
    sfumato.serve(
        works, host, port, browser, adding=lambda: works.add(sources, titles_first=True, **to_add_kwargs(options))
    )


@app.command("demo")
def start_demo(
    serve: Annotated[
        bool | None, typer.Option(help="Run the app afterwards. This is the default in a terminal.")
    ] = None,
    port: PortOption = None,
    collection: Annotated[Path | None, typer.Option(metavar="DIR", help="Create the demo in this new folder.")] = None,
    format: FormatOption = OutputFormat.table,
) -> None:
    """Try Sfumato on a small synthetic collection.

    The demo generates its pictures, analyses them and opens the app. It does not touch your own collection.
    """
    from sfumato.demo import run_demo

    result = run_demo(collection)
    print_frame(result.works, format, ["title", "predicted_style", "predicted_style_probability", "most_like"])
    print_message(
        f"These {len(result.works)} pictures are synthetic: a program painted them, and made up their records."
    )
    for query, title in result.top_titles_by_query.items():
        print_message(f'A search for "{query}" finds {title}.')
    should_serve = sys.stdout.isatty() if serve is None else serve
    if should_serve:
        sfumato.serve(result.collection, port=port, browser=sys.stdout.isatty())
    else:
        print_message(f'See them with: sfumato serve --collection "{result.collection.path}"')


@app.command("serve")
def serve_app(
    host: HostOption = "127.0.0.1",
    port: PortOption = None,
    browser: BrowserOption = False,
    collection: CollectionOption = None,
) -> None:
    """Run the web app and its JSON API."""
    sfumato.serve(sfumato.Collection(collection), host, port, browser)
