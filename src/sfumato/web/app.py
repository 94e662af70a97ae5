"""The FastAPI application: routes, static files, middleware and error handling."""

import mimetypes

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from sfumato.errors import NotListedError, SfumatoError
from sfumato.hints import Interface
from sfumato.store.paths import STATIC_DIRECTORY
from sfumato.web.context import AppContext
from sfumato.web.routes import analysis, atlas, catalogues, directories, labelling, models, review, works
from sfumato.web.security import SecurityMiddleware

# `mimetypes` reads the Windows registry, which can hold wrong types. Browsers reject a script or style sheet with one.
STATIC_MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}
MAX_REPORTED_VALIDATION_ERRORS = 5


def create_app(context: AppContext, token: str | None = None) -> FastAPI:
    """Create the app for the collection of `context`. If `token` is set, every request must present it."""
    for suffix, media_type in STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = FastAPI(
        title="Sfumato",
        description='Each error is `{"error": message}`, with a status from 400 to 499.',
        openapi_url="/api/openapi.json",
        # FastAPI's documentation pages load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context = context
    for route_module in (atlas, works, labelling, review, catalogues, models, directories, analysis):
        app.include_router(route_module.router, prefix="/api")
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.add_api_route("/", lambda: FileResponse(STATIC_DIRECTORY / "index.html"), include_in_schema=False)
    for error_type in (SfumatoError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)
    app.add_middleware(GZipMiddleware, minimum_size=4000, compresslevel=3)
    app.add_middleware(SecurityMiddleware, token=token)
    return app


def _handle_error(request: Request, error: Exception) -> JSONResponse:
    """Convert `error` to an `{"error": message}` response, with any hint in the app's wording."""
    headers = None
    if isinstance(error, HTTPException):
        status_code = error.status_code
        message = error.detail
        headers = error.headers
    elif isinstance(error, RequestValidationError):
        status_code = 422
        field_errors = error.errors()[:MAX_REPORTED_VALIDATION_ERRORS]
        message = "; ".join(f"{field_error['loc'][-1]}: {field_error['msg']}" for field_error in field_errors)
    else:
        assert isinstance(error, SfumatoError)
        status_code = 404 if isinstance(error, NotListedError) else 400
        message = error.render(Interface.APP)
    message = request.app.state.context.replace_upload_paths(message)
    # A message can quote a lone surrogate from the request or a file name, which UTF-8 cannot encode.
    message = message.encode(errors="replace").decode()
    return JSONResponse({"error": message}, status_code, headers)
