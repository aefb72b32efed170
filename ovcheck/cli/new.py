from pathlib import Path

import click

from ovcheck.cli.exit_codes import ExitCode
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.errors import InputError, SourceLocation


@click.command("new")
@click.argument("op")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write FILE, if it does not exist.",
)
def command(op: str, output: Path | None) -> int:
    """Print a starter case for an operator.

    For example: ovcheck new Softplus > softplus.yaml
    """
    from ovcheck import files
    from ovcheck.casefile.starter import starter_case
    from ovcheck.operators.registry import parse_op

    text = starter_case(parse_op(op, SourceLocation("")))
    if output is None or str(output) == "-":
        with tolerating_closed_pipe():
            click.echo(text, nl=False)
    elif output.exists():
        raise InputError(f"{output} exists already. Choose another name, or remove it.")
    else:
        files.check_writable(output)
        files.write_whole(output, text)
        click.echo(f"Wrote {output}. Run it with: ovcheck run {output}", err=True)
    return ExitCode.CLEAN
