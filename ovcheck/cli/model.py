from functools import partial
from pathlib import Path

import click

from ovcheck.cli.options import Options, shared_options
from ovcheck.cli.session import open_session, progress_bar
from ovcheck.errors import SourceLocation


@click.command("model")
@click.argument("file", type=click.Path(path_type=Path), metavar="FILE.onnx")
@click.option(
    "--input",
    "input_files",
    multiple=True,
    metavar="[NAME=]FILE",
    help="An .npz file, NAME=FILE.npy, or a test_data_set folder. Repeatable. [default: seeded inputs]",
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=1x128",
    help="The shape of a seeded input, or the size of a named dimension. Repeatable.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="For seeded inputs. [default: 0]"
)
@click.option(
    "--save-cases",
    "case_folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write a case file for each finding.",
)
@shared_options
def command(
    file: Path,
    input_files: tuple[str, ...],
    shapes: tuple[str, ...],
    seed: int,
    case_folder: Path | None,
    options: Options,
) -> int:
    """Name the nodes of a model that a provider gets wrong."""
    with open_session(options, tables=False) as session:
        from ovcheck import files
        from ovcheck.casefile.write import save_cases
        from ovcheck.cli.deliver import deliver
        from ovcheck.ir.load import load_model
        from ovcheck.localize.inputs import model_inputs
        from ovcheck.localize.steps import Localizer
        from ovcheck.render.terminal.model import print_model

        inputs = model_inputs(load_model(file, SourceLocation(str(file))), input_files, shapes, seed)
        if case_folder:
            files.prepare_folder(case_folder)
        with progress_bar(1, quiet=options.quiet) as progress:
            checked = Localizer(file.stem, inputs, session.pool, session.settings, progress).run()
        code = deliver(session, checked, partial(print_model, show_all=options.show_all))
        if case_folder:
            save_cases(case_folder, checked.report, checked.counterexamples)
        return code
