"""Run JAX functions over many rows: in float64, in cache, on every core, and with the same rounding on any.

Rows go in blocks of one fixed size, so a function compiles once whatever their number. Each block runs on
one thread, in chunks small enough for the cache.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float, PyTree

from nanova.base.threads import map_threads

BLOCK_ROWS = 500  # Not a power of two, whose chunks would collide in the cache.
_MAX_CHUNK_ROWS = 125
_CHUNK_NUMBERS = 21_000

# `jax.jit` for one thread.
jit = partial(
    jax.jit,
    compiler_options={
        "xla_cpu_multi_thread_eigen": False,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    },
)


@contextmanager
def jax_settings() -> Iterator[None]:
    """float64, and JAX's defaults where a host program may have changed them. They hold for one thread."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),  # A step that overflows is simply rejected.
        jax.debug_infs(False),
        jax.disable_jit(False),
    ):
        yield


def as_one_kernel(function: Callable[..., Array], *arguments: Array) -> Array:
    """`function(*arguments)` as one piece of machine code: its loops are not interpreted, and it fuses with
    nothing outside. It must use every argument and close over no traced array, or XLA's compiler aborts.
    """
    return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")


def map_blocks(function: Callable[..., PyTree], *columns: np.ndarray) -> list[PyTree]:
    """The results of `function`, as NumPy arrays, on each block of rows. Zeros pad the last block."""

    def run(first: int) -> PyTree:
        blocks = [column[first : first + BLOCK_ROWS] for column in columns]
        if missing := BLOCK_ROWS - len(blocks[0]):
            blocks = [np.concatenate([b, np.zeros((missing, *b.shape[1:]), b.dtype)]) for b in blocks]
        with jax_settings():
            return jax.device_get(function(*blocks))

    return map_threads(run, range(0, max(1, len(columns[0])), BLOCK_ROWS))


def map_rows(function: Callable[..., Array], x: np.ndarray) -> np.ndarray:
    """`function(x)`, for a function of a block that treats each row alone."""
    return np.concatenate(map_blocks(function, x))[: len(x)]


def in_chunks(block: Float[Array, "rows ..."], numbers_per_row: int) -> Float[Array, "chunks chunk_rows ..."]:
    """A block cut up for `lax.map` or `lax.scan`, so that a layer's activations stay in the cache."""
    most = np.clip(_CHUNK_NUMBERS // numbers_per_row, 1, _MAX_CHUNK_ROWS)
    rows = next(rows for rows in range(most, 0, -1) if len(block) % rows == 0)
    return block.reshape(len(block) // rows, rows, *block.shape[1:])
