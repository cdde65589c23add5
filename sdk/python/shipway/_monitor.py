"""JSON-RPC with the engine. Any number of threads may have a request in flight."""

from __future__ import annotations

import itertools
import json
import os
import socket
import threading
from concurrent.futures import Future
from typing import Any

from ._values import Secret


class ShipwayError(Exception):
    """The engine refused a request."""


def _encode(value: object) -> object:
    if isinstance(value, Secret):
        return value.reference
    raise TypeError(f"a {type(value).__name__} cannot be part of a spec")


class Monitor:
    def __init__(self) -> None:
        path = os.environ.get("SHIPWAY_MONITOR")
        if not path:
            raise ShipwayError("this program is run by `shipway up`, as the `program` of a stack file")
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(path)
        self._ids = itertools.count(1)
        self._pending: dict[int, Future[Any]] = {}
        self._sending = threading.Lock()
        threading.Thread(target=self._receive, daemon=True).start()

    def call(self, method: str, **params: object) -> Any:
        answer: Future[Any] = Future()
        with self._sending:
            number = next(self._ids)
            message = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}, default=_encode)
            self._pending[number] = answer
            self._socket.sendall(message.encode() + b"\n")
        return answer.result()

    def _receive(self) -> None:
        for line in self._socket.makefile("rb"):
            reply = json.loads(line)
            # The engine cannot tell the ID of a message that it could not read.
            for number in list(self._pending) if reply["id"] is None else [reply["id"]]:
                answer = self._pending.pop(number, None)
                if answer and "error" in reply:
                    answer.set_exception(ShipwayError(reply["error"]["message"]))
                elif answer:
                    answer.set_result(reply["result"])
        for answer in self._pending.values():
            answer.set_exception(ShipwayError("the engine has ended"))
