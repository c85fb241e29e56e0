"""Run JAX functions over many rows: in float64, on the chosen device, and in the pieces that suit it.

On a CPU, rows go in blocks of one fixed size, so a function compiles once however many rows there are, and no
thread count changes a result. Each block runs on one thread, and is cut into chunks that fit in the cache.
A GPU gets all the rows in one transfer.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float, PyTree

from nanova.base.device import DEVICE
from nanova.base.errors import InputError
from nanova.base.stopwatch import record_pause
from nanova.base.threads import map_threads

BLOCK_ROWS = 500  # Not a power of two, whose chunks would collide in the cache.
_MAX_CHUNK_ROWS = 125
_MAX_CHUNK_NUMBERS = 21_000  # In one layer's activations.
_MAX_GPU_BLOCK_ROWS = 256 * BLOCK_ROWS
_MAX_PLAIN_CHUNK_NUMBERS = 2**21

_ONE_THREAD = {"xla_cpu_multi_thread_eigen": False, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
jit = partial(jax.jit, compiler_options=_ONE_THREAD)

# Inside `with plain_jax(True)`, functions use plain array operations in place of the loops that are tuned to
# a CPU. Those suit a GPU, and any transformation by JAX. Compiled functions are kept apart by this setting.
plain_jax = jax.make_user_context(False)


def _exclude_compilation(event: str, start_time: float, end_time: float, **kwargs: str | int) -> None:
    if event.startswith("/jax/core/compile/"):
        record_pause(start_time, end_time)


jax.monitoring.register_event_time_span_listener(_exclude_compilation)


def chosen_device() -> jax.Device:
    """Return the device that the setting `device` stands for."""
    name = DEVICE.get()
    try:
        return jax.devices(None if name == "auto" else name)[0]
    except RuntimeError as error:
        raise InputError(
            f"device={name}, but JAX finds none. Install JAX for your GPU, as with `pip install "
            "'jax[cuda13]'`, or use device=cpu."
        ) from error


def on_gpu() -> bool:
    """Tell whether the chosen device is an accelerator."""
    return chosen_device().platform != "cpu"


@contextmanager
def jax_settings() -> Iterator[None]:
    """Switch on float64 and the chosen device, and restore the defaults that a host program may have changed.

    The settings hold only for the current thread, inside the `with` block.
    """
    with (
        jax.enable_x64(True),
        jax.default_device(chosen_device()),
        plain_jax(on_gpu()),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),  # A step that overflows is simply rejected.
        jax.debug_infs(False),
        jax.disable_jit(False),
    ):
        yield


def as_one_kernel(function: Callable[..., Array], *arguments: Array) -> Array:
    """Return `function(*arguments)`, compiled for a CPU as one piece of machine code.

    Its loops are then not interpreted, and it is not fused with anything outside it. The function must use
    every argument and close over no traced array, or XLA's compiler aborts.
    """
    if plain_jax.value:
        return function(*arguments)
    return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")


def map_blocks(function: Callable[..., PyTree], *arrays: np.ndarray) -> list[PyTree]:
    """Apply a function to each block of rows, in parallel.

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
    n_rows = max(1, len(arrays[0]))
    size = BLOCK_ROWS
    while on_gpu() and size < min(n_rows, _MAX_GPU_BLOCK_ROWS):  # Doubling leaves few sizes to compile.
        size *= 2

    def run(start: int) -> PyTree:
        blocks = [array[start : start + size] for array in arrays]
        if n_padding := size - len(blocks[0]):
            blocks = [np.concatenate([b, np.zeros((n_padding, *b.shape[1:]), b.dtype)]) for b in blocks]
        with jax_settings():
            return jax.device_get(function(*blocks))

    return map_threads(run, range(0, n_rows, size))


def map_rows(function: Callable[..., Array], x: np.ndarray) -> np.ndarray:
    """Compute `function(x)` block by block. The function must treat each row independently."""
    return np.concatenate(map_blocks(function, x))[: len(x)]


def chunk_limit(numbers_per_row: int) -> int:
    """Return the most rows to work on at once, given the size of one layer's activations for one row."""
    if plain_jax.value:
        return max(1, _MAX_PLAIN_CHUNK_NUMBERS // numbers_per_row)
    return min(max(1, _MAX_CHUNK_NUMBERS // numbers_per_row), _MAX_CHUNK_ROWS)


def in_chunks(block: Float[Array, "rows ..."], numbers_per_row: int) -> Float[Array, "chunks chunk_rows ..."]:
    """Cut a block into equal chunks within the `chunk_limit`, for `lax.map` or `lax.scan`."""
    max_rows = min(chunk_limit(numbers_per_row), len(block))
    chunk_rows = next(n for n in range(max_rows, 0, -1) if len(block) % n == 0)
    return block.reshape(len(block) // chunk_rows, chunk_rows, *block.shape[1:])
