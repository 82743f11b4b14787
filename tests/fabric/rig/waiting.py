"""Waiting for conditions."""

import os
import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

# Generous, because tests share the machine; a test that passes does not wait this long.
PATIENCE = float(os.environ.get("RIG_PATIENCE", 40))


def wait_until(condition: Callable[[], Optional[T]], what: str, timeout: float = PATIENCE) -> T:
    """Returns the first true value of condition(), or fails naming what was awaited."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s in vain until {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def holds_for(condition: Callable[[], object], what: str, seconds: float) -> None:
    """Fails as soon as condition() is false."""
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        if not condition():
            raise AssertionError(f"after {elapsed:.1f} s it no longer held that {what}")
        time.sleep(0.1)
