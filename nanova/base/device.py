"""The device on which JAX is to compute. Choosing one does not import JAX."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

# By default each process takes 75% of a GPU's memory, which leaves too little for a second one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

DeviceName = Literal["auto", "cpu", "gpu"]

DEVICE: ContextVar[DeviceName] = ContextVar("device", default="auto")


@contextmanager
def use_device(name: DeviceName) -> Iterator[None]:
    """Compute on this device inside a `with` block. "auto" is JAX's own default, a GPU if it has one."""
    token = DEVICE.set(name)
    try:
        yield
    finally:
        DEVICE.reset(token)
