import click

from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.options import Options, shared_options
from ovcheck.cli.session import open_session


@click.command("run")
@click.argument("cases", nargs=-1, required=True, metavar="CASE...")
@shared_options
def command(cases: tuple[str, ...], options: Options) -> int:
    """Run case files, folders of them, or bundled cases by name."""
    with open_session(options) as session:
        from ovcheck.case.discover import load_suite
        from ovcheck.cli.deliver import deliver
        from ovcheck.report.model import CaseInfo

        suite = load_suite(cases)
        if not suite.variants:
            for error in suite.errors:
                complain(error)
            return ExitCode.BAD_INPUT
        infos = {name: CaseInfo(case.description, case.link) for name, case in suite.cases.items()}
        return deliver(session, session.check(suite.variants, "run", infos), input_errors=suite.errors)
