"""Every text that an overview can be rendered as."""

import json
from collections.abc import Callable

from fa_ci.reports import html, junit, markdown
from fa_ci.reports.overview import Overview

RENDERERS: dict[str, Callable[[Overview], str]] = {
    "markdown": markdown.render,
    "html": html.render,
    "junit": lambda overview: junit.render(*overview.results),
    "json": lambda overview: json.dumps(overview.results, default=vars) + "\n",
}
