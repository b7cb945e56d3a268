"""A real munged, with a key of its own."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .daemon import eventually


@contextmanager
def running_munged(folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Its socket is in the folder, under the name `socket`."""
    folder.mkdir()
    (folder / "key").write_bytes(os.urandom(64))
    (folder / "key").chmod(0o600)
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    options = [f"--{option}={folder.absolute()}/{name}" for option, name in files.items()]
    command = ["/usr/sbin/munged", "--foreground", "--force", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually((folder / "pid").exists)
            yield process
        finally:
            process.kill()
