"""One file a model: safetensors arrays, with the structure as JSON in the metadata."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.base import Estimator
from stratagp.estimators.codec import FORMAT_VERSION, UnknownClassError, decode, encode


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place only if the block succeeds."""
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(2, "no such folder", str(path.parent))
    if path.exists() and not path.is_file():
        yield path  # A device or a pipe is written to, never replaced.
        return
    temporary = path.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        temporary.touch()
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _checksum(structure: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(structure.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def save(model: Estimator, path: str | Path) -> None:
    """Write a fitted estimator. A file that is already there survives if writing fails."""
    if not isinstance(model, Estimator):
        raise TypeError(f"save takes a stratagp estimator and then a path, not {type(model)}")
    check_is_fitted(model)
    arrays: dict[str, np.ndarray] = {}
    structure = json.dumps(encode(model, arrays, "model"))
    metadata = {
        "format": "stratagp",
        "version": str(FORMAT_VERSION),
        "model": structure,
        "sha256": _checksum(structure, arrays),
    }
    with replacing(path) as temporary:
        temporary.write_bytes(serialise(arrays, metadata))


def load(path: str | Path) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run as code."""
    Path(path).open("rb").close()  # Gives the usual error for a missing file or a folder.
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "stratagp":
                raise ValueError("it is a safetensors file of another program")
            if (version := int(metadata["version"])) > FORMAT_VERSION:
                raise _NewerFormatError(
                    f"it has format version {version}, and this stratagp reads up to "
                    f"{FORMAT_VERSION}; upgrade stratagp"
                )
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if _checksum(metadata["model"], arrays) != metadata["sha256"]:
            raise ValueError("its contents do not match their checksum")
        model = decode(json.loads(metadata["model"]), arrays, version)
        if not isinstance(model, Estimator):
            raise ValueError("it holds no estimator")
    except (_NewerFormatError, UnknownClassError) as error:
        raise ValueError(f"{path}: {error}") from None
    except (
        SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ValueError(f"{path}: not a stratagp model, or cut off or damaged ({error})") from None
    return model


class _NewerFormatError(ValueError):
    pass
