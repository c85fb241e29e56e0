"""Run JAX functions over many rows: in float64, and in parallel with results that no thread count changes.

Rows are processed in blocks of one fixed size, so a function compiles once however many rows there are. Each
block runs on one thread, and is cut further into chunks that fit in the cache.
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
_MAX_CHUNK_NUMBERS = 21_000  # In one layer's activations.

_ONE_THREAD = {"xla_cpu_multi_thread_eigen": False, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
jit = partial(jax.jit, compiler_options=_ONE_THREAD)


@contextmanager
def jax_settings() -> Iterator[None]:
    """Switch on float64, and restore the JAX defaults that a host program may have changed.

    The settings hold only for the current thread, inside the `with` block.
    """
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
    """Return `function(*arguments)`, compiled as one piece of machine code.

    Its loops are then not interpreted, and it is not fused with anything outside it. The function must use
    every argument and close over no traced array, or XLA's compiler aborts.
    """
    return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")


def map_blocks(function: Callable[..., PyTree], *arrays: np.ndarray) -> list[PyTree]:
    """Apply a function to each block of `BLOCK_ROWS` rows, in parallel.

    Parameters
    ----------
    function
        Takes one block of each array.
    *arrays
        Arrays with the same number of rows. Their last block is padded with zeros.

    Returns
    -------
    list
        The result for each block, as NumPy arrays. There is one block even if there are no rows.
    """

    def run(start: int) -> PyTree:
        blocks = [array[start : start + BLOCK_ROWS] for array in arrays]
        if n_padding := BLOCK_ROWS - len(blocks[0]):
            blocks = [np.concatenate([b, np.zeros((n_padding, *b.shape[1:]), b.dtype)]) for b in blocks]
        with jax_settings():
            return jax.device_get(function(*blocks))

    return map_threads(run, range(0, max(1, len(arrays[0])), BLOCK_ROWS))


def map_rows(function: Callable[..., Array], x: np.ndarray) -> np.ndarray:
    """Compute `function(x)` block by block. The function must treat each row independently."""
    return np.concatenate(map_blocks(function, x))[: len(x)]


def in_chunks(block: Float[Array, "rows ..."], numbers_per_row: int) -> Float[Array, "chunks chunk_rows ..."]:
    """Cut a block into equal chunks for `lax.map` or `lax.scan`, so that the activations stay in the cache.

    Parameters
    ----------
    block
        The rows.
    numbers_per_row
        The size of one layer's activations for one row.
    """
    max_rows = np.clip(_MAX_CHUNK_NUMBERS // numbers_per_row, 1, _MAX_CHUNK_ROWS)
    chunk_rows = next(n for n in range(max_rows, 0, -1) if len(block) % n == 0)
    return block.reshape(len(block) // chunk_rows, chunk_rows, *block.shape[1:])
