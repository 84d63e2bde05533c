"""The dashboard's templates, and the addresses of its pages."""

from typing import Any
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, PackageLoader

from segeval_dist.result.report.pages import TEMPLATES, make_environment

# Nothing loads from elsewhere, and no script that a name might smuggle in runs. Bokeh needs `eval` for its callbacks.
POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; script-src 'self' 'unsafe-eval'"


def address(path: str, **query: Any) -> str:
    """Names go in the query, where a slash or two dots mean nothing."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{path}?{given}" if given else path


environment = make_environment(ChoiceLoader([PackageLoader("segeval_dist.web"), TEMPLATES]))
environment.globals["address"] = address
# Bokeh needs its keys in the order that it gave them.
environment.policies["json.dumps_kwargs"] = {}


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    text = environment.get_template(template).render(values).encode(errors="backslashreplace")
    return HTMLResponse(text, status, {"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff"})
