import click

from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.options import Options, shared_options
from ovcheck.cli.session import open_session, progress_bar


@click.command("run")
@click.argument("cases", nargs=-1, required=True, metavar="CASE...")
@click.option("--allow-code", is_flag=True, help="Run the Python functions that timing cases name.")
@shared_options
def command(cases: tuple[str, ...], allow_code: bool, options: Options) -> int:
    """Run case files, folders of them, or bundled cases by name."""
    with open_session(options) as session:
        from ovcheck.casefile.discover import load_suite
        from ovcheck.cli.deliver import deliver
        from ovcheck.results.report import CaseInfo

        suite = load_suite(cases)
        for note in () if options.quiet else suite.notes:
            complain(note, "note")
        if not suite.variants and not suite.ladders:
            for error in suite.errors:
                complain(error)
            return ExitCode.BAD_INPUT
        infos = {name: CaseInfo(case.description, case.link) for name, case in suite.cases.items()}
        checked = session.check(suite.variants, "run", infos)
        if suite.ladders:
            from ovcheck.timing.check import TimingCheck

            timing = TimingCheck(session.pool, session.settings, options.timeout, allow_code)
            with progress_bar(len(suite.ladders), quiet=options.quiet) as progress:
                checked = timing.extend(checked, suite.ladders, progress)
            suite.errors += dict.fromkeys(timing.input_errors)
        return deliver(session, checked, input_errors=suite.errors)
