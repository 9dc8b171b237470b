"""The `elmwood` command. Each command imports what it needs, so that `--help` is quick."""

from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def elmwood() -> None:
    """Extreme learning machines that tune themselves and train in seconds."""


@app.command()
def demo(
    seed: Annotated[int, typer.Option(min=0, help="Seed of the split and the models.")] = 0,
) -> None:
    """Train ELM, ML-ELM and ML-FELM on handwritten digits; nothing is downloaded."""
    from elmwood.cli.digits_demo import report

    for line in report(seed):
        typer.echo(line)
