"""`graphmill import`: a config from another system's config or flags."""

from pathlib import Path
from typing import Annotated

import typer

from graphmill.cli.importers.mapping_log import Imported
from graphmill.cli.importers.write import refuse_to_replace, write_config
from graphmill.cli.output import print_rows, results

imports = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Convert Euler, Graph4Rec or PaddleRec settings to a config."
)

Source = Annotated[Path, typer.Argument(metavar="FILE", help="The YAML config to convert.", show_default=False)]
Out = Annotated[Path, typer.Option(metavar="CONFIG", help="The config to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace CONFIG if it exists.")]


@imports.command()
def euler(
    flags: Annotated[list[str], typer.Argument(metavar="-- FLAGS...", help="The flags of a tf_euler command.")],
    out: Out,
    force: Force = False,
) -> None:
    """Import the flags of a tf_euler command."""
    from graphmill.cli.importers.euler import import_euler

    refuse_to_replace(out, force)
    _finish(import_euler(flags), "euler", out)


@imports.command()
def graph4rec(file: Source, out: Out, force: Force = False) -> None:
    """Import a PGL Graph4Rec config."""
    from graphmill.cli.importers.graph4rec import import_graph4rec

    refuse_to_replace(out, force, file)
    _finish(import_graph4rec(file), "graph4rec", out)


@imports.command()
def paddlerec(file: Source, out: Out, force: Force = False) -> None:
    """Import a PaddleRec SR-GNN config."""
    from graphmill.cli.importers.paddlerec import import_paddlerec

    refuse_to_replace(out, force, file)
    _finish(import_paddlerec(file), "paddlerec", out)


def _finish(imported: Imported, system: str, out: Path) -> None:
    write_config(imported, system, out)
    print_rows(imported.findings)
    results.print()
    for warning in imported.warnings:
        results.print(f"warning: {warning}", style="yellow")
    results.print(f"Wrote {out}. Next: graphmill check {out}")
