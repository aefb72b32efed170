import click

from ovcheck.cli.exit_codes import ExitCode
from ovcheck.errors import Place


@click.command("ops")
@click.argument("ops", nargs=-1, metavar="[OP]...")
def command(ops: tuple[str, ...]) -> int:
    """List the operators with their references and budgets, or show some in detail."""
    from ovcheck.cli.standard_output import tolerating_closed_pipe
    from ovcheck.guide import catalogue
    from ovcheck.operators import registry
    from ovcheck.report.screen import Screen

    chosen = [registry.parse_op(name, Place("")) for name in ops]
    lines = [line for op in chosen for line in catalogue.detail(op)] if chosen else catalogue.listing()
    screen = Screen()
    with tolerating_closed_pipe():
        for line in lines:
            screen.line(line.text, "bold" if line.heading else "", indent=line.label)
    return ExitCode.CLEAN
