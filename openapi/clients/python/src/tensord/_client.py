"""The two clients, which supply the I/O for the same calls."""

import functools
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, overload

import anyio
import httpx

from tensord import _calls
from tensord._arrays import Array
from tensord._calls import Call
from tensord._errors import TensordError
from tensord._exchange import Exchange, Request
from tensord._expression import Expression
from tensord._options import GraphOptions, Settings
from tensord._replicas import Replicas
from tensord._replies import Reply

P = ParamSpec("P")
T = TypeVar("T")

# Loading the root certificates takes far longer than a small call, so clients share them.
_tls_context = functools.cache(httpx.create_ssl_context)


class _Configured:
    def __init__(
        self,
        url: str | Sequence[str],
        *,
        api_key: str | None = None,
        device: str | None = None,
        timeout: float | None = None,
        retries: int = 5,
        progress: bool | None = None,
    ) -> None:
        """
        url: A server, or replicas that share a store. Calls take them in turn.
        api_key: Sent as a bearer token.
        device: `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`.
        timeout: The seconds that the server may spend on a computation. By default, its own limit.
        retries: Further attempts after a 503 or a lost connection.
        progress: Whether large transfers show a bar. By default slow ones do, on a terminal.
        """
        urls = tuple(each.rstrip("/") for each in ([url] if isinstance(url, str) else url))
        if not urls or not all(each.startswith(("http://", "https://")) for each in urls):
            raise ValueError(
                "url must be one or more addresses that start with http:// or https://"
            )
        if retries < 0:
            raise ValueError(f"retries must be 0 or more, not {retries}")
        self._settings = Settings(urls, api_key, device, timeout, retries, progress)
        self._replicas = Replicas(urls)
        self._open()

    def _open(self) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        urls = [str(httpx.URL(url).copy_with(userinfo=b"")) for url in self._settings.urls]
        return f"{type(self).__name__}({urls[0] if len(urls) == 1 else urls!r})"


def _blocking(
    call: Callable[Concatenate[Settings, P], Call[T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(call)
    def method(self: "Client", /, *arguments: P.args, **options: P.kwargs) -> T:
        return self._drive(call(self._settings, *arguments, **options))

    return method


def _awaitable(
    call: Callable[Concatenate[Settings, P], Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @functools.wraps(call)
    async def method(self: "AsyncClient", /, *arguments: P.args, **options: P.kwargs) -> T:
        return await self._drive(call(self._settings, *arguments, **options))

    return method


class Client(_Configured):
    """Calls a tensord server, or several replicas. Threads may share one."""

    einsum = _blocking(_calls.einsum)
    einsum_path = _blocking(_calls.einsum_path)
    reduce = _blocking(_calls.reduce)
    cumulative = _blocking(_calls.cumulative)
    onnx = _blocking(_calls.onnx)
    put = _blocking(_calls.put)
    get = _blocking(_calls.get)
    delete = _blocking(_calls.delete)
    list = _blocking(_calls.list_stored)
    info = _blocking(_calls.info)

    @overload
    def compute(self, x: Expression, /, **options: Unpack[GraphOptions]) -> Array: ...
    @overload
    def compute(
        self, x: tuple[Any, ...], /, **options: Unpack[GraphOptions]
    ) -> tuple[Any, ...]: ...
    @overload
    def compute(self, x: Mapping[T, Any], /, **options: Unpack[GraphOptions]) -> dict[T, Any]: ...
    def compute(self, x: Any, /, **options: Unpack[GraphOptions]) -> Any:
        """Computes an expression, or tuples and dicts of them, in one request."""
        return self._drive(_calls.compute(self._settings, x, **options))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        self._http = httpx.Client(verify=_tls_context())

    def _drive(self, call: Call[T]) -> T:
        try:
            request = next(call)
            while True:
                try:
                    reply = self._send(request)
                except TensordError as error:
                    request = call.throw(error)
                else:
                    request = call.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result

    def _send(self, request: Request) -> Reply:
        exchange = Exchange(request, self._settings, self._replicas)
        while True:
            if exchange.delay:
                time.sleep(exchange.delay)
            with exchange.attempt() as attempt:
                with self._http.stream(**attempt.arguments(), content=attempt.upload()) as response:
                    receive = attempt.download(response)
                    for block in response.iter_bytes():
                        receive(block)
                return attempt.finish(response)


class AsyncClient(_Configured):
    """`Client` with calls to await. Cancelling one stops its work on the server."""

    einsum = _awaitable(_calls.einsum)
    einsum_path = _awaitable(_calls.einsum_path)
    reduce = _awaitable(_calls.reduce)
    cumulative = _awaitable(_calls.cumulative)
    onnx = _awaitable(_calls.onnx)
    put = _awaitable(_calls.put)
    get = _awaitable(_calls.get)
    delete = _awaitable(_calls.delete)
    list = _awaitable(_calls.list_stored)
    info = _awaitable(_calls.info)

    @overload
    async def compute(self, x: Expression, /, **options: Unpack[GraphOptions]) -> Array: ...
    @overload
    async def compute(
        self, x: tuple[Any, ...], /, **options: Unpack[GraphOptions]
    ) -> tuple[Any, ...]: ...
    @overload
    async def compute(
        self, x: Mapping[T, Any], /, **options: Unpack[GraphOptions]
    ) -> dict[T, Any]: ...
    async def compute(self, x: Any, /, **options: Unpack[GraphOptions]) -> Any:
        """Computes an expression, or tuples and dicts of them, in one request."""
        return await self._drive(_calls.compute(self._settings, x, **options))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _open(self) -> None:
        self._http = httpx.AsyncClient(verify=_tls_context())

    async def _drive(self, call: Call[T]) -> T:
        try:
            request = next(call)
            while True:
                try:
                    reply = await self._send(request)
                except TensordError as error:
                    request = call.throw(error)
                else:
                    request = call.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result

    async def _send(self, request: Request) -> Reply:
        exchange = Exchange(request, self._settings, self._replicas)
        while True:
            if exchange.delay:
                await anyio.sleep(exchange.delay)
            with exchange.attempt() as attempt:
                upload = attempt.upload_async()
                async with self._http.stream(**attempt.arguments(), content=upload) as response:
                    receive = attempt.download(response)
                    async for block in response.aiter_bytes():
                        receive(block)
                return attempt.finish(response)
