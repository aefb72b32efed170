"""The templates beside this module."""

import functools
from typing import Any

import jinja2


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ovcheck.report"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = ascii  # any text or container as Python source that only builds it
    return environment


def render_template(name: str, /, **values: Any) -> str:
    return _environment().get_template(f"{name}.jinja").render(values)
