"""What trainers report: progress while they run, and their result."""

import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar

from jaxtyping import Array

from stratagp.training.journal import CURRENT, Journal

T = TypeVar("T")
Loss: TypeAlias = Callable[[Any, Any, Any], Array]  # (parameters, batch, key)
Status: TypeAlias = Literal["converged", "step limit", "interrupted"]


class FitError(RuntimeError):
    """Training found no finite loss to start from."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "the fit has no finite loss: the covariance is not positive definite. Check that "
            "the kernel is valid, and that fixed noise and variances suit the scale of the data."
        )


@dataclass(frozen=True)
class Trained(Generic[T]):
    """What a trainer ends with, and why it stopped."""

    parameters: T
    loss: float
    steps: int
    status: Status


class Progress:
    """Follows the stages of one fit, and remembers a Ctrl-C so that later stages are skipped.

    As a context manager it shows a status line, on a terminal only and once a fit takes a while.
    It also holds a first Ctrl-C back until the next step, so that one between stages loses nothing.
    """

    def __init__(self) -> None:
        self.stage, self.interrupted = "Fitting", False
        self.journal = CURRENT.get() or Journal()
        self.deadline = self._show_from = float(
            "inf"
        )  # Past the first, a stage stops as on Ctrl-C.
        self._status: Any = None
        self._pending, self._lock = False, threading.Lock()

    def __enter__(self) -> Self:
        if sys.stderr is not None and sys.stderr.isatty():
            self._show_from = time.monotonic() + 1
        main = threading.current_thread() is threading.main_thread()
        if main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._hold)
        return self

    def _hold(self, *_: object) -> None:
        self._pending = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def __exit__(self, *_: object) -> None:
        if signal.getsignal(signal.SIGINT) == self._hold:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        self.interrupted |= self._pending
        self.journal.needed |= self.interrupted
        if self._status is not None:
            self._status.stop()

    def update(self, steps: int, loss_a_row: float | None = None) -> None:
        if self._pending or time.monotonic() > self.deadline:
            self._pending, self.deadline = False, float("inf")
            raise KeyboardInterrupt
        if time.monotonic() < self._show_from:
            return
        with self._lock:  # Restarts may run on several threads.
            if self._status is None:
                from rich.console import Console

                self._status = Console(stderr=True).status("")
                self._status.start()
        loss = "" if loss_a_row is None else f", loss {loss_a_row:.4f} a row"
        self._status.update(f"{self.stage}: step {steps}{loss} (Ctrl-C stops and keeps it)")
