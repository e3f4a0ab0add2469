"""Settings of the interpreter and the allocator for a process that moves a lot of data."""

import ctypes
import gc
import itertools
import os
import platform
import sys
import threading
import time

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_TRIM_EVERY, _IDLE_SHARE, _BUSY_TICKS_A_TRIM = 2.0, 0.25, 15
_SET_NAME, _GET_NAME = 15, 16
_FORMER_NAME = "SPANMILL_RESTARTED_FROM"


def restart_without_thread_caches() -> None:
    """Start this process afresh, once, with a setting that glibc reads only at the start.

    Its threads each keep some small blocks that were freed. Those lie between large ones, which then cannot merge,
    and under load the heap grows by 25 MB of holes.
    """
    if not _has_glibc():
        return
    prctl, name = ctypes.CDLL(None).prctl, ctypes.create_string_buffer(16)
    if (former_name := os.environ.pop(_FORMER_NAME, None)) is not None:
        prctl(_SET_NAME, os.fsencode(former_name))  # Or `ps` and `pkill` would know it as python.
        return
    prctl(_GET_NAME, name)
    tunables = ":".join(filter(None, ["glibc.malloc.tcache_count=0", os.environ.get("GLIBC_TUNABLES")]))
    environment = os.environ | {"GLIBC_TUNABLES": tunables, _FORMER_NAME: os.fsdecode(name.value)}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def prepare_libraries() -> None:
    """Call this before anything heavy is imported, and before any thread starts."""
    # Spanmill does no linear algebra, and a pool of threads for it would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # With one allocator, the memory that one library frees is there for the next.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    sys.meta_path.insert(0, _WithoutPandas())
    if _has_glibc():
        _tune_allocator()


class _WithoutPandas:
    """chDB installs pandas, and pyarrow imports it wherever it is installed: 50 MB and 0.3 s that nothing uses."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _tune_allocator() -> None:
    """By default glibc hands each large buffer back to the kernel, and the next batch pays to fault it in again.

    So it keeps them, and gives them back when there is little to do, and rarely otherwise.
    """
    libc = ctypes.CDLL(None)
    for option, value in ((_ARENA_MAX, 1), (_MMAP_THRESHOLD, 32 * 2**20), (_TRIM_THRESHOLD, 128 * 2**20)):
        libc.mallopt(option, value)

    def trim() -> None:
        for tick in itertools.count(1):
            cpu = time.process_time()
            time.sleep(_TRIM_EVERY)
            if time.process_time() - cpu < _IDLE_SHARE * _TRIM_EVERY or tick % _BUSY_TICKS_A_TRIM == 0:
                libc.malloc_trim(0)

    threading.Thread(target=trim, name="trim", daemon=True).start()


def tune_collector() -> None:
    """Call this once started. What exists by then lives for good, and batches make few cycles."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
