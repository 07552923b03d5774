"""A disk cache for machine code that cannot go stale.

numba's own cache looks only at the file that defines a function, so it keeps old code when a
function that it calls is edited. Here a file's name is a hash of every package source that the
function can reach, and each file is written whole, so processes may compile at the same time.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from plinucb.files import write_atomically

ROOT = Path(__file__).parent.parent
PACKAGE_IMPORT = re.compile(r"^from (plinucb[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def cache_folder() -> Path:
    """``$PLINUCB_CACHE`` if set, else the user's cache folder."""
    return Path(os.environ.get("PLINUCB_CACHE") or platformdirs.user_cache_dir("plinucb"))


@functools.cache
def _read(module: str) -> tuple[bytes, list[str]] | None:
    """One of our modules' source, and the names that it imports; None for anything else."""
    file = ROOT / f"{module.replace('.', '/')}.py"
    if not module.startswith("plinucb.") or not file.is_file():
        return None
    source, imports = file.read_bytes(), []
    for parent, names in PACKAGE_IMPORT.findall(source.decode()):
        imports += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return source, imports


@functools.cache
def _fingerprint(module: str) -> str | None:
    """A hash of a module's source and of all that it imports; None for code that is not ours."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and (found := _read(name)):
            sources[name], imports = found
            waiting += imports
    whole = b"\0".join(sources[name] for name in sorted(sources))
    return hashlib.sha256(whole).hexdigest() if sources else None


def _modules_in(numba_type: Any) -> Iterator[str]:
    if hasattr(numba_type, "instance_class"):
        yield numba_type.instance_class.__module__
    if isinstance(numba_type, numba.types.CPointer):
        yield type(numba_type).__module__
        yield from _modules_in(numba_type.dtype)
    for part in getattr(numba_type, "types", ()):
        yield from _modules_in(part)


class CodeCache(NullCache):
    """One function's compiled versions. A reader's own functions and states are not stored."""

    def __init__(self, function: Callable[..., Any], variant: str) -> None:
        self._module, self._name = function.__module__, function.__qualname__ + variant
        self.watch(self._module)

    @staticmethod
    def watch(module: str) -> None:
        """Hash a module as it is imported: a later edit is not the code that this process runs."""
        _fingerprint(module)

    def _path(self, signature: Any, context: Any) -> Path | None:
        modules = [self._module, *(name for kind in signature for name in _modules_in(kind))]
        sources = [_fingerprint(module) for module in modules]
        if None in sources:
            return None
        tools = (
            sys.version,
            numba.__version__,
            np.__version__,
            os.environ.get("NUMBA_BOUNDSCHECK"),
        )
        key = repr((sources, signature, tools, context.codegen().magic_tuple()))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own cache readies the whole compiler here, which would double the start-up time.
        rtsys.initialize(target_context)
        path = self._path(sig, target_context)
        if path is not None:
            # A missing or truncated file only means compiling again.
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(target_context, *pickle.loads(path.read_bytes()))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig, cres.target_context)
        if path is not None and not cres.library.has_dynamic_globals:
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, serialize.dumps(cres._reduce()))
