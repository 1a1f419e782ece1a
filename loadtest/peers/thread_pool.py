"""Runs a peer's work where its set-up says: on the event loop, or in a pool of threads."""

import os
from collections.abc import Callable
from typing import TypeVar

from fastapi.concurrency import run_in_threadpool

IN_THREADS = os.environ["PEER_THREAD_POOL"] == "1"

T = TypeVar("T")


async def as_set_up(work: Callable[[], T]) -> T:
    return await run_in_threadpool(work) if IN_THREADS else work()
