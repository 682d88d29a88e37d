"""Commands that expose memory outside the terminal: the web UI, the static site and the MCP server."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

lazy import typer

from agent_kit.cli.confirmation import confirm_or_exit
from agent_kit.cli.options import JsonOption, YesOption
from agent_kit.cli.output import print_line, print_lines, print_result, style_text
from agent_kit.cli.parameters import Argument, Option
from agent_kit.project import find_project
from agent_kit.util.errors import KitError
from agent_kit.util.light_typing import Annotated
from agent_kit.util.text import format_count, indent_lines
lazy from agent_kit import mcp_server
lazy from agent_kit.reports.id_lookup import expand_id
lazy from agent_kit.web import server
lazy from agent_kit.web.publish import Publication


def serve_web_ui(
    port: Annotated[int | None, Option(min=0, max=65535, help="Default: one that is stable for the project.")] = None,
    no_open: Annotated[bool, Option("--no-open", help="Print the URL without opening a browser.")] = False,
) -> None:
    """Open a local web UI for the inbox, rules, memory and runs."""
    server.serve_web_ui(find_project(), port, _print_url, open_browser=not no_open)


def publish_entries(
    entry_ids: Annotated[
        list[str] | None, Argument(metavar="ID", help="Without ids, list the published entries.")
    ] = None,
    withdraw: Annotated[bool, Option("--withdraw", help="Remove these entries from the site.")] = False,
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", file_okay=False, help="Write to this directory instead of the branch."),
    ] = None,
    title: Annotated[str | None, Option(help="Set the site's title.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Copy the given entries into a static site with a feed. Nothing is pushed.

    Example: agent-kit publish d-3f9a1c0b7e42 --out site
    """
    if withdraw and not entry_ids:
        raise typer.BadParameter("requires the ids of the entries to remove", param_hint="--withdraw")
    project = find_project()
    entry_ids = [expand_id([project], entry_id) for entry_id in entry_ids or ()]
    publication = Publication(project, entry_ids, withdraw=withdraw, output_directory=output_directory)
    warnings_by_id = {}
    if not withdraw:
        warnings_by_id = {entry_id: publication.list_warnings(entry_id) for entry_id in publication.posts}
    if entry_ids and not as_json:
        print_lines(_format_preview(publication, warnings_by_id))
        confirm_or_exit("Withdraw this?" if withdraw else "Publish this?", assume_yes=yes)
    has_changes = bool(entry_ids or title)
    if has_changes:
        publication.apply_changes(title)
    pages = [
        {
            "page": f"{post.name}.html",
            "date": post.date,
            "title": post.heading,
            "outdated": publication.find_outdated_label(post),
        }
        for post in publication.site.posts
    ]
    destination = publication.destination
    push_command = destination.push_command if has_changes or pages else None
    result = {"place": destination.name, "pages": pages, "warnings": warnings_by_id, "push": push_command}
    print_result(result, _format_site(destination.name, pages, push_command), as_json=as_json)


def serve_mcp(
    project_directory: Annotated[
        Path | None,
        Option("--project", metavar="DIR", exists=True, file_okay=False, help="Default: the current directory."),
    ] = None,
) -> None:
    """Serve memory to an MCP client over stdin and stdout.

    Example: claude mcp add memory -- agent-kit mcp
    """
    if not find_spec("mcp"):
        raise KitError("`mcp` needs the extra agent-kit[mcp]. In the clone: pipx (or uv tool) install --force '.[mcp]'")
    mcp_server.serve_mcp(find_project(project_directory))


def _print_url(url: str) -> None:
    print_line(url)
    print_line(style_text("Anyone with this URL can read memory and approve rules. Press Ctrl-C to stop.", "dim"))


def _format_preview(publication: Publication, warnings_by_id: dict[str, list[str]]) -> Iterator[str]:
    for entry_id, post in publication.posts.items():
        yield style_text(f"{entry_id}  {post.date}  {post.title}".rstrip(), "bold")
        yield indent_lines(post.text)
        for warning in warnings_by_id.get(entry_id, ()):
            yield style_text(f"Note: it contains {warning}", "yellow")
    for post in publication.superseded_posts:
        yield f"This replaces the page of the corrected entry: {post.name}.html  {post.heading}"
    yield ""


def _format_site(destination_name: str, pages: list[dict[str, str | None]], push_command: str | None) -> Iterator[str]:
    yield f"The site in {destination_name} has {format_count(len(pages), 'page')}."
    for page in pages:
        yield f"  {page['page']}  {page['date']}  {page['title']}"
        if page["outdated"]:
            yield style_text(f"    [{page['outdated']}] `--withdraw {page['page']}` removes it.", "yellow")
    if push_command:
        yield "Nothing was pushed. To push, run this with a repository URL as PUBLIC_URL:"
        yield f"  {push_command}"
