"""Every text that an overview can be rendered as."""

import json
from collections.abc import Callable
from functools import partial

from fa_ci.reports import exports, html, junit, markdown
from fa_ci.reports.overview import Overview

RENDERERS: dict[str, Callable[[Overview], str]] = {
    "markdown": markdown.render,
    "html": html.render,
    "junit": lambda overview: junit.render(*overview.results),
    "json": lambda overview: json.dumps(overview.results, default=vars) + "\n",
    "csv": exports.as_csv,
    "pytorch-v3": exports.pytorch_v3,
    "github-action-benchmark": partial(exports.action_benchmark, higher_is_better=False),
    "github-action-benchmark-bigger": partial(exports.action_benchmark, higher_is_better=True),
}
