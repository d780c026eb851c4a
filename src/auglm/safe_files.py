"""Files that appear whole or not at all, and checksums that show whether an HDF5 file is still as it was written."""

import json
import mmap
import os
import re
import secrets
import struct
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from filelock import FileLock

_CHECKSUMS = "checksums"
_HEAP_SIGNATURE, _HEAP_HEADER = rb"GCOL\x01\0\0\0", struct.Struct("<H6xQ")


def write_whole(target: Path, content: Buffer) -> None:
    """An earlier file stays until the new one is complete. Drafts that killed processes left in the folder go."""
    for lock in target.parent.glob(".auglm-*.lock"):
        with suppress(OSError), _draft(lock, wait=False):  # a draft that is still being written is locked
            pass
    with _draft(target.with_name(f".auglm-{secrets.token_hex(8)}.lock"), wait=True) as draft:
        with draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def _draft(lock: Path, wait: bool) -> Iterator[Path]:
    """The path of the draft that goes with this lock. Both are removed afterwards."""
    draft = lock.with_suffix(".draft")
    with FileLock(lock, blocking=wait):
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
            with suppress(PermissionError):  # Windows removes it on release
                lock.unlink(missing_ok=True)


def add_checksums(group: h5py.Group) -> None:
    """Keep in this group a checksum of every array and attribute of its file.

    HDF5's own checksums cover neither text nor attributes' text, and pass a chunk that is zeroed with its checksum.
    """
    group.attrs[_CHECKSUMS] = json.dumps(_checksums(group.file))


def verify_checksums(group: h5py.Group) -> None:
    """Raise a ValueError if anything that has a checksum has changed. Older files have none."""
    if _CHECKSUMS in group.attrs:
        found = _checksums(group.file)
        for name, checksum in json.loads(group.attrs[_CHECKSUMS]).items():
            if found.get(name) != checksum:
                raise ValueError(f"{name} does not match its checksum")


def check_text_heaps(path: Path) -> None:
    """Raise a ValueError if a heap, where HDF5 keeps text, has a zeroed entry. HDF5 would read that one for ever."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for start in [match.start() for match in re.finditer(_HEAP_SIGNATURE, content)]:
            end = min(start + _HEAP_HEADER.unpack_from(content, start)[1], len(content))
            position = start + _HEAP_HEADER.size
            while position + _HEAP_HEADER.size <= end:
                number, size = _HEAP_HEADER.unpack_from(content, position)
                if number == size == 0:
                    raise ValueError("some of its text has been overwritten")
                # Entries are padded to 8 bytes. Number 0 is the free space, whose size includes its header.
                position += _HEAP_HEADER.size + -(-size // 8) * 8 if number else size


def _checksums(file: h5py.File) -> dict[str, int]:
    found, paths = {}, ["/"]
    file.visit(paths.append)
    for node in map(file.get, paths):
        if isinstance(node, h5py.Dataset):
            found[node.name] = _checksum(node[()])
        for name in node.attrs:
            if not name.startswith(("_N", "DIMENSION_LIST", "REFERENCE_LIST")):  # netCDF's own bookkeeping
                found[f"{node.name}:{name}"] = _checksum(node.attrs[name])
    return found


def _checksum(value: Any) -> int:
    values = np.ascontiguousarray(value)
    return zlib.crc32(ascii(values.tolist()).encode() if values.dtype.kind in "OU" else values.view(np.uint8).data)
