"""Fills a Jinja template, which may include those beside it."""

import functools
from pathlib import Path
from typing import Any

import jinja2


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    """The Jinja settings for a folder of templates: HTML is escaped, and a missing value is an error."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = ascii  # any text or container as Python source that only builds it
    return environment


def render_template(path: Path, /, **values: Any) -> str:
    return _environment(path.parent).get_template(path.name).render(values)
