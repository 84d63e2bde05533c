"""The application: its routes, and its answers to failures."""

from pathlib import Path

from bokeh.settings import settings as bokeh_settings
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from segeval_dist.errors import SegevalError
from segeval_dist.history import History
from segeval_dist.history.reading import NotRecorded
from segeval_dist.version import __version__
from segeval_dist.web import api, dashboard, metrics, viewer_routes
from segeval_dist.web.pages import page
from segeval_dist.web.viewer import Viewer


def create_app(history: History) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the network.
    app = FastAPI(title="segeval", version=__version__, docs_url=None, redoc_url=None)
    app.state.history, app.state.viewer = history, Viewer(history)
    app.include_router(api.router)
    app.include_router(metrics.router)
    app.include_router(dashboard.router, include_in_schema=False)
    app.include_router(viewer_routes.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.mount("/bokeh", StaticFiles(directory=bokeh_settings.bokehjs_path() / "js"))

    @app.exception_handler(SegevalError)
    def explain(request: Request, error: SegevalError) -> Response:
        status = 404 if isinstance(error, NotRecorded) else 503
        if "text/html" in request.headers.get("accept", ""):
            return page("refusal.html", status, message=str(error))
        return JSONResponse({"detail": str(error)}, status)

    @app.get("/health", tags=["monitoring"], responses={503: {"description": "The history cannot be read"}})
    def health() -> JSONResponse:
        """Whether the history can be read. It needs no token, and so says no more."""
        try:
            history.runs(limit=1)
        except SegevalError:
            return JSONResponse({"status": "unavailable"}, 503)
        return JSONResponse({"status": "ok"})

    return app
