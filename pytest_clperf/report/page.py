"""Fill a template to make one HTML file that needs no other."""

from __future__ import annotations

import base64
import gzip
import re
from collections.abc import Iterator

from pytest_clperf.model.text import printable
from pytest_clperf.report.rows import format_moment

_QUANTITY = re.compile(r"[≤+−-]?\d[\d.]* [nµmkMGTP]?(?:s|B|FLOP|item)(?:/s)?\b")


def render(template: str, **context: object) -> Iterator[str]:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pytest_clperf.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["moment"] = format_moment
    environment.filters["prose"] = _prose
    return environment.get_template(template).generate(context, plotly=_packed_plotly())


def _prose(text: object) -> str:
    """Text in which no line ends between a number and its unit."""
    from markupsafe import Markup, escape

    escaped = str(escape(printable(str(text))))
    return Markup(_QUANTITY.sub(r'<span class="whole">\g<0></span>', escaped))


def _packed_plotly() -> str:
    """plotly.js at under half its size. The page unpacks it."""
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    return base64.b64encode(gzip.compress(get_plotlyjs().encode(), 6, mtime=0)).decode()
