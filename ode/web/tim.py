"""The `/tim` routes. Their bodies are upstream's, down to the spelling of `indicies_set`."""

import asyncio
from collections.abc import Awaitable
from typing import Annotated, Any, cast

import faust
from aiohttp import web
from faust.web import Request, Response, View

from ode.outbound.desk import Desk, KafkaSilentError
from ode.outbound.errors import DeliveryError, NoAnswerError, UnavailableError
from ode.runtime.node import Node
from ode.settings.tim import TimSettings
from ode.tim.destinations import Integer32
from ode.tim.fields import BadRequest, Model, between, present, validate
from ode.web.tim_openapi import LONGEST_WAIT_S, describe

MAX_BODY_BYTES = 1_000_000

_SUCCESS = {"success": "true"}
_NO_DESTINATION = {"warning": "Warning: TIM contains no RSU, SNMP, or SDW fields."}


class _Waiting(Model):
    wait: Annotated[int, between(0, LONGEST_WAIT_S)] | None = None


class _Row(Model):
    index: Integer32


def register(app: faust.App, node: Node) -> None:
    desk = Desk(TimSettings.load(), node)

    @app.page("/tim")
    class Tim(View):
        async def post(self, request: Request, **_: Any) -> Response:
            return await _answer(_deposit(desk, cast(web.Request, request)))

        put = post

        async def delete(self, request: Request, **_: Any) -> Response:
            return await _answer(_delete(desk, cast(web.Request, request)))

    @app.page("/tim/query")
    class TimQuery(View):
        async def post(self, request: Request, **_: Any) -> Response:
            return await _answer(_query(desk, cast(web.Request, request)))

    @app.page("/tim/{tim_id}")
    class TimStatus(View):
        async def get(self, request: Request, **path: Any) -> Response:
            return await _answer(_status(desk, cast(web.Request, request), path["tim_id"]))

    @app.page("/openapi.json")
    class OpenApi(View):
        async def get(self, request: Request, **_: Any) -> Response:
            return self.json(await asyncio.to_thread(describe))


async def _deposit(desk: Desk, request: web.Request) -> web.Response:
    wait_s = validate(_Waiting, dict(request.query)).wait
    tim_id = await desk.deposit(await _body(request), request.method)
    if tim_id is None:
        return web.json_response(_NO_DESTINATION)
    report = None if wait_s is None else await desk.status(tim_id, wait_s)
    return web.json_response(_SUCCESS | (report or {}), headers={"Location": f"/tim/{tim_id}"})


async def _status(desk: Desk, request: web.Request, tim_id: str) -> web.Response:
    report = await desk.status(tim_id, validate(_Waiting, dict(request.query)).wait or 0)
    return web.json_response(report) if report else _error(404, "No TIM has this id, or its state has expired.")


async def _query(desk: Desk, request: web.Request) -> web.Response:
    try:
        return web.json_response({"indicies_set": str(await desk.rows_in_use(await _body(request)))})
    except NoAnswerError:
        return _error(400, "Timeout, no response from RSU.")


async def _delete(desk: Desk, request: web.Request) -> web.Response:
    index = validate(_Row, dict(request.query)).index
    try:
        await desk.delete(await _body(request), index)
    except NoAnswerError:
        return _error(408, "Timeout. No response from RSU.")
    return web.json_response({"deleted_msg": str(index)})


async def _body(request: web.Request) -> bytes:
    return await request.clone(client_max_size=MAX_BODY_BYTES).read()


async def _answer(handling: Awaitable[web.Response]) -> Response:
    try:
        response = await handling
    except BadRequest as error:
        response = _error(400, str(error), error.field)
    except web.HTTPRequestEntityTooLarge:
        response = _error(413, f"The body is over {MAX_BODY_BYTES} bytes.")
    except DeliveryError as error:
        response = _error(500 if isinstance(error, UnavailableError) else 400, str(error))
    except KafkaSilentError:
        response = _error(503, "Kafka does not answer. The request may still take effect when it does.")
    return cast(Response, response)


def _error(status: int, text: str, field: str | None = None) -> web.Response:
    return web.json_response(present({"error": text, "field": field}), status=status)
