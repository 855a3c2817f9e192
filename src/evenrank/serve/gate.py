"""What every request passes first, and the reading of a body within a size limit."""

import time
from collections.abc import Mapping

from fastapi.responses import JSONResponse, Response
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from evenrank.serve.access import RefusedError
from evenrank.serve.messages import LONGEST_LOGGED_ID, RerankRequest
from evenrank.serve.service import Service
from evenrank.tables import limits

_HEADERS_OF_REFUSALS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}
_EXAMPLE = '{"user_id": 7, "item_ids": [31, 4, 15], "scores": [0.9, 0.8, 0.4]}'


class Gate:
    """Checks access before any body is read, words every refusal, and answers `/rerank`.

    FastAPI's routing would cost as much as the list, and it would hold all of a body first and
    parse it at a quarter of the speed.
    """

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        start = time.perf_counter_ns()
        status = 500
        path = scope["path"]
        headers = dict(scope["headers"])
        name = path.removeprefix("/rerank/") if path.startswith("/rerank/") else None
        for_a_list = name is not None or path == "/rerank"
        try:
            self._service.settings.access.check(path, headers)
            if not for_a_list:
                await self._app(scope, receive, send)
                return
            if scope["method"] != "POST":
                raise RefusedError(405, "Send a POST.")
            body = await read_request(headers, receive, self._service.settings.max_body)
            answer = to_json(await self._service.answer(name, body))
            await Response(answer, media_type="application/json")(scope, receive, send)
            status = 200
        except RefusedError as refused:
            status = refused.status
            detail = {"detail": str(refused)}
            response = JSONResponse(detail, status, _HEADERS_OF_REFUSALS.get(status))
            await response(scope, receive, send)
        finally:
            if for_a_list:
                self._service.observe(status, time.perf_counter_ns() - start)


async def read_request(
    headers: Mapping[bytes, bytes], receive: Receive, most_bytes: int
) -> RerankRequest:
    """Parse the body, holding no more of it than the limit."""
    # A web page can send any other site a form or plain text, but not JSON.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise RefusedError(415, "Send JSON, with the header Content-Type: application/json.")
    _check_size(int(headers.get(b"content-length", 0)), most_bytes)
    body = bytearray()
    more = True
    while more:
        if (message := await receive())["type"] != "http.request":
            raise RefusedError(400, "The body was cut off.")
        part = message.get("body", b"")
        _check_size(len(body) + len(part), most_bytes)
        body += part
        more = message.get("more_body", False)
    try:
        return RerankRequest.model_validate_json(body)
    except ValidationError as error:
        raise _refusal(error) from None


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise RefusedError(
            413,
            f"The body is over the limit of {most_bytes:,} bytes. Send fewer candidates, or start "
            "the service with a larger --max-body.",
        )


def _refusal(error: ValidationError) -> RefusedError:
    """The first fault alone, without the input: that may be large, or personal."""
    fault = error.errors(include_url=False, include_context=False, include_input=False)[0]
    if not fault["loc"]:
        status = 400 if fault["type"] == "json_invalid" else 422
        return RefusedError(status, f"{fault['msg']}. Send a body such as {_EXAMPLE}.")
    name, *within = fault["loc"]
    place = str(name)[:60] + "".join(f"[{part}]" for part in within if isinstance(part, int))
    reason = fault["msg"]
    if within[-1:] == ["int"]:  # The first of an id's two types.
        reason = "An id is a whole number or a string"
        reason += "" if within[:-1] else f" of at most {LONGEST_LOGGED_ID:,} characters"
    elif name == "inserts":
        reason = f"Give true, false, or a whole number from 0 to {limits.INSERTS}"
    elif name == "new_items":
        reason = 'Give features by id, as in {"901": {"seller": "s7", "genre": ["a", "b"]}}'
    elif fault["type"] == "extra_forbidden":
        reason = f"No such field. The fields are {', '.join(RerankRequest.model_fields)}"
    return RefusedError(422, f"{place}: {reason}.")
