"""The endpoints, and their OpenAPI document."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.types import ASGIApp

from evenrank.serve.gate import Gate
from evenrank.serve.messages import ErrorResponse, Health, RerankRequest, RerankResponse
from evenrank.serve.metrics import Metrics
from evenrank.serve.reference import reference_page
from evenrank.serve.service import Service

_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    404: "There is no such policy.",
    413: "The body is over the size limit.",
    415: "The content type is not application/json.",
    421: "The service has no token, and the Host header is not this machine.",
    422: "A field is missing, unknown or wrong.",
}


def create_app(service: Service) -> ASGIApp:
    """The service over HTTP."""
    registry = CollectorRegistry()
    registry.register(Metrics(service))
    if service.is_alone:  # Or each scrape would give another worker's.
        ProcessCollector(registry=registry)
    app = FastAPI(
        title="evenrank",
        summary="A recommender's candidates in, a fairer list out.",
        version=version("evenrank"),
        lifespan=service.running,
        docs_url=None,  # FastAPI's own pages load their scripts from other sites.
        redoc_url=None,
        redirect_slashes=False,
        responses=_refusals(421),
        generate_unique_id_function=lambda route: route.name,
    )
    has_token = service.settings.access.token is not None
    guarded: dict[str, Any] = {"security": [{"token": []}]} if has_token else {}

    @app.get("/health")
    async def health() -> Health:
        """Whether lists can be served, by which policies, and what is amiss."""
        return service.health()

    @app.get(
        "/metrics",
        name="metrics",
        response_class=PlainTextResponse,
        responses=_refusals(401),
        openapi_extra=guarded,
    )
    async def scrape(request: Request) -> Response:
        """Latency, unknown items, short lists, prices and realised shares, for Prometheus."""
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=content_type)

    schema = app.openapi()
    schema["paths"] = _rerank_paths(service, guarded) | schema["paths"]
    schema["components"]["schemas"] |= {
        model.__name__: model.model_json_schema()
        for model in (RerankRequest, RerankResponse, ErrorResponse)
    }
    if guarded:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    page = reference_page(schema)
    app.openapi = lambda: schema  # type: ignore[method-assign]

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(page)

    return Gate(app, service)


def _content(model: type) -> dict[str, Any]:
    reference = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"content": {"application/json": {"schema": reference}}}


def _refusals(*statuses: int) -> dict[Any, dict[str, Any]]:
    return {
        str(each): {"description": _REFUSALS[each]} | _content(ErrorResponse) for each in statuses
    }


def _rerank_paths(service: Service, guarded: dict[str, Any]) -> dict[str, Any]:
    """What the gate answers itself, as OpenAPI describes it."""
    call = guarded | {
        "operationId": "rerank",
        "description": "Re-rank one request's candidates.",
        "requestBody": {"required": True} | _content(RerankRequest),
        "responses": {"200": {"description": "The list."} | _content(RerankResponse)}
        | _refusals(*_REFUSALS),
    }
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    name["description"] = "The policy's file name, without its extension."
    named = {"/rerank/{name}": {"post": call | {"operationId": "rerank_by", "parameters": [name]}}}
    return named if service.policies.is_folder else {"/rerank": {"post": call}} | named
