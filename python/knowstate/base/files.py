"""Bytes from and to files. A write that fails leaves the old file.

xopen is imported on first use, as the command's help needs this module and not that.
"""

import errno
import io
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

from knowstate.base.errors import InputError, printable

FilePath: TypeAlias = str | PathLike[str]


def read_bytes(file: Any) -> bytes:
    """From a path, `-` for standard input, or an open file. Compression is undone."""
    from xopen import xopen

    if isinstance(file, io.TextIOBase):
        return file.read().encode()
    try:
        with xopen(
            io.BytesIO(file.read()) if hasattr(file, "read") else file, "rb", threads=0
        ) as opened:
            return opened.read()
    except Exception as error:  # Each kind of compression has exceptions of its own.
        raise InputError(
            f"cannot read {printable(file)}: {getattr(error, 'strerror', None) or error}"
        ) from None


def is_saved_model(content: bytes) -> bool:
    return bool(
        re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"(format"\s*:\s*"knowstate"|content"\s*:\s*\{)', content)
    )


def is_standard_output(path: FilePath) -> bool:
    try:
        return path == "-" or os.path.samestat(os.stat(path), os.fstat(1))  # noqa: PTH116
    except OSError:
        return False


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole, compressed as its name says.

    A stream, such as `-` for standard output, is added to.
    """
    from xopen import xopen

    if is_standard_output(path):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".knowstate-{secrets.token_hex(6)}{Path(path).suffix.lower()}")
    try:
        if re.match(r"/dev/(std|fd/)|/proc/", str(path)) or (
            target.exists() and not target.is_file()
        ):
            with Path(path).open("ab") as stream:
                yield stream
            return
        # Renaming would get round a file's own protection.
        if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise PermissionError(errno.EACCES, "The file is read-only")
        try:
            with xopen(draft, "wb", threads=0) as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            with draft.open("ab") as whole:
                os.fsync(whole.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
