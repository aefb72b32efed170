import click

from ovcheck.cli.exit_codes import ExitCode
from ovcheck.errors import SourceLocation


@click.command("ops")
@click.argument("ops", nargs=-1, metavar="[OP]...")
def command(ops: tuple[str, ...]) -> int:
    """List the operators with their references and budgets.

    Name operators to see them in detail.
    """
    from ovcheck.cli.standard_output import tolerating_closed_pipe
    from ovcheck.operators import registry
    from ovcheck.render.terminal.console import Console
    from ovcheck.render.terminal.operators import detail, listing

    chosen = [registry.parse_op(name, SourceLocation("")) for name in ops]
    lines = [line for op in chosen for line in detail(op)] if chosen else listing()
    console = Console()
    with tolerating_closed_pipe():
        for line in lines:
            console.line(line.text, "bold" if line.heading else "", indent=line.label)
    return ExitCode.CLEAN
