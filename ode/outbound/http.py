"""The signing service and the SDX."""

import asyncio
from base64 import b64encode
from typing import Annotated, Any, NamedTuple

import aiohttp
import msgspec

from ode.outbound.errors import DeliveryError, UnavailableError
from ode.settings.tim import TimSettings
from ode.tim.formats import SdxDeposit

TIMEOUT_S = 15
_CALLS_AT_ONCE = 8
_LONGEST_REPLY = 65_536


class Signed(NamedTuple):
    data: bytes
    expiry_ms: int | None


class _SignerReply(msgspec.Struct, rename="camel"):
    message_signed: bytes
    message_expiry: Any = None


class _Endpoint:
    def __init__(self, name: str, url: object, headers: dict[str, str]) -> None:
        self._name = name
        self._url = str(url)
        self._headers = headers
        self._turns = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def post(self, body: object) -> bytes:
        try:
            async with (
                self._turns,
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S)) as session,
                # A redirect would take the API key to whatever host it names.
                session.post(self._url, json=body, headers=self._headers, allow_redirects=False) as response,
            ):
                if not 200 <= response.status < 300:
                    may_pass = response.status >= 500 or response.status in (408, 429)
                    raise (UnavailableError if may_pass else DeliveryError)(f"{self._name} answered {response.status}")
                reply = b""
                while len(reply) < _LONGEST_REPLY and (chunk := await response.content.readany()):
                    reply += chunk
                return reply
        except TimeoutError:
            raise UnavailableError(f"{self._name} did not answer within {TIMEOUT_S} s") from None
        except aiohttp.ClientError as error:
            # The error's own text can hold the URL, and that a password.
            raise UnavailableError(f"{self._name} cannot be reached ({type(error).__name__})") from None


class Signer:
    def __init__(self, settings: TimSettings) -> None:
        url = settings.ode_security_svcs_signature_uri
        self._endpoint = _Endpoint("the signer", url, {}) if url else None

    async def sign(self, frame: bytes, valid_ms: int) -> Signed:
        if self._endpoint is None:
            raise DeliveryError("ODE_SECURITY_SVCS_SIGNATURE_URI is not set")
        body = await self._endpoint.post({"message": b64encode(frame).decode(), "sigValidityOverride": valid_ms})
        try:
            reply = _read_reply(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise UnavailableError("the signer's reply has no messageSigned in base64") from None
        if frame not in reply.message_signed or frame == reply.message_signed:
            raise UnavailableError("the signer's reply is not this TIM with a signature")
        return Signed(reply.message_signed, _expiry_ms(reply.message_expiry))


def _read_reply(body: bytes) -> _SignerReply:
    """Services from before ODE 4.1 wrap the reply in `result`, and spell its members with dashes."""
    members = msgspec.json.decode(body, type=dict[str, Any])
    if isinstance(older := members.get("result"), dict):
        members = {"messageSigned": older.get("message-signed"), "messageExpiry": older.get("message-expiry")}
    return msgspec.convert(members, _SignerReply)


def _expiry_ms(seconds: object) -> int | None:
    """It may be a number, a number in a string, or the string "null"."""
    try:
        return 1000 * int(msgspec.convert(seconds, Annotated[float, msgspec.Meta(gt=0, lt=2**36)], strict=False))
    except msgspec.ValidationError:
        return None


class Sdx:
    def __init__(self, settings: TimSettings) -> None:
        url, key = settings.sdw_destination_url, settings.sdw_api_key
        self._endpoint = _Endpoint("the SDX", url, {"apikey": key.get_secret_value()}) if url and key else None

    async def deposit(self, deposit: SdxDeposit) -> None:
        """One TIM a call, so that the answer is this TIM's own."""
        if self._endpoint is None:
            raise DeliveryError("SDW_DESTINATION_URL and SDW_API_KEY are not both set")
        await self._endpoint.post({"depositRequests": [{"encodeType": "hex", **deposit.as_json()}]})
