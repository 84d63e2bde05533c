"""The application: its routes, and its answers to failures."""

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from segeval_dist.errors import SegevalError
from segeval_dist.history import History
from segeval_dist.history.reading import NotRecorded
from segeval_dist.version import __version__
from segeval_dist.web import api, metrics


def create_app(history: History) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the network.
    app = FastAPI(title="segeval", version=__version__, docs_url=None, redoc_url=None)
    app.state.history = history
    app.include_router(api.router)
    app.include_router(metrics.router)

    @app.exception_handler(SegevalError)
    def explain(request: Request, error: SegevalError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotRecorded) else 503)

    @app.get("/health", tags=["monitoring"], responses={503: {"description": "The history cannot be read"}})
    def health() -> JSONResponse:
        """Whether the history can be read. It needs no token, and so says no more."""
        try:
            history.runs(limit=1)
        except SegevalError:
            return JSONResponse({"status": "unavailable"}, 503)
        return JSONResponse({"status": "ok"})

    return app
