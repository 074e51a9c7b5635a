"""The OpenAPI description of the `/tim` routes. The request schemas come from the models that check requests."""

from functools import cache
from importlib.metadata import version
from typing import Any

from ode.tim.requests import Deposit
from ode.tim.status import State

LONGEST_WAIT_S = 60

Json = dict[str, Any]

_TEXT = {"type": "string"}
_TIME = {"type": "string", "format": "date-time"}
_STATE = {"enum": [state.value for state in State]}
_PROGRESS = {"state": _STATE, "attempts": {"type": "integer"}, "reason": _TEXT, "updatedAt": _TIME}
_WAIT = {
    "name": "wait",
    "in": "query",
    "description": "Seconds to wait until no destination is pending. The answer then holds the TIM's status.",
    "schema": {"type": "integer", "minimum": 0, "maximum": LONGEST_WAIT_S},
}


def _named(schema: str) -> Json:
    return {"$ref": f"#/components/schemas/{schema}"}


def _object(members: Json, *required: str) -> Json:
    return {"type": "object", "properties": members, "required": list(required)}


def _body(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _operation(summary: str, takes: str | None, parameters: list[Json], answer: Json, errors: dict[int, str]) -> Json:
    responses = {"200": answer} | {str(status): _body(text, _named("Error")) for status, text in errors.items()}
    request = {"requestBody": {"required": True, **_body(takes, _named(takes))}} if takes else {}
    return {"summary": summary, "parameters": parameters, **request, "responses": responses}


def _deposit(summary: str) -> Json:
    answer = _body(
        "The TIM encodes and Kafka has it; or, with a warning, it names no destination and nothing was done",
        {"anyOf": [_object({"success": {"const": "true"}}, "success"), _object({"warning": _TEXT}, "warning")]},
    )
    answer["headers"] = {"Location": {"description": "Where to get the TIM's status", "schema": _TEXT}}
    errors = {400: "A member is at fault, or a setting is missing", 413: "Too large", 503: "Kafka does not answer"}
    return _operation(summary, "Deposit", [_WAIT], answer, errors)


@cache
def describe() -> Json:
    deposit = Deposit.model_json_schema(ref_template="#/components/schemas/{model}")
    destination = _object({"destination": _TEXT, **_PROGRESS}, "destination", "state", "attempts")
    status = {
        "id": _TEXT,
        "packetID": _TEXT,
        "receivedAt": _TIME,
        "signature": _object(_PROGRESS, "state", "attempts"),
        "destinations": {"type": "array", "items": destination},
        "warnings": {"type": "array", "items": _TEXT},
        "state": _STATE,
    }
    schemas = deposit.pop("$defs") | {
        "Deposit": deposit,
        "Status": _object(status, "id", "receivedAt", "destinations", "warnings", "state"),
        "Error": _object({"error": _TEXT, "field": _TEXT}, "error"),
    }
    delete = _operation(
        "Delete a row of an RSU, and cancel the TIMs that wait for it",
        "Rsu",
        [{"name": "index", "in": "query", "required": True, "schema": {"type": "integer", "minimum": 0}}],
        _body("Deleted", _object({"deleted_msg": _TEXT}, "deleted_msg")),
        {400: "A bad request, or the RSU refused", 408: "The RSU is silent", 500: "SNMP failed", 503: "Kafka is down"},
    )
    query = _operation(
        "List the rows in use on an RSU",
        "Rsu",
        [],
        _body('The rows, as a list inside a string: "[2, 7]"', _object({"indicies_set": _TEXT}, "indicies_set")),
        {400: "A bad request, or the RSU refused or is silent", 500: "SNMP failed"},
    )
    report = _operation(
        "Get a TIM's state at each destination",
        None,
        [{"name": "id", "in": "path", "required": True, "schema": _TEXT}, _WAIT],
        _body("Its status", _named("Status")),
        {400: "A bad wait", 404: "Unknown or expired", 503: "Kafka does not answer"},
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "ODE: outbound TIMs", "version": version("ode")},
        "paths": {
            "/tim": {"post": _deposit("Send a new TIM"), "put": _deposit("Replace a TIM"), "delete": delete},
            "/tim/query": {"post": query},
            "/tim/{id}": {"get": report},
        },
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"token": []}],
    }
