"""Makes trees, and describes them so that two can be compared."""

import hashlib
import errno
import os
import random
import stat
from collections.abc import Mapping
from pathlib import Path

MIB = 1 << 20
LONG_AGO = 1_500_000_000_123_456_789  # in nanoseconds


def noise(size: int, seed: object = 0) -> bytes:
    return random.Random(repr(seed)).randbytes(size)


def plant(root: Path | str, entries: Mapping[str, int | str | bytes]) -> Path:
    """A name that ends in a slash is a directory, and text that starts with "-> " is a link's
    target. A number is a size."""
    root = Path(root)
    root.mkdir(parents=True, exist_ok=True)
    for name, content in entries.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir(exist_ok=True)
        elif isinstance(content, int):
            path.write_bytes(noise(content, name))
        elif isinstance(content, bytes):
            path.write_bytes(content)
        elif content.startswith("-> "):
            path.symlink_to(content[3:])
        else:
            path.write_text(content)
    for path in [root, *root.rglob("*")]:
        os.utime(path, ns=(LONG_AGO, LONG_AGO), follow_symlinks=False)
    return root


def sample(root: Path | str) -> Path:
    """Every kind of entry, and sizes on both sides of a block and of a chunk."""
    sizes = [0, 1, 4095, 4096, 4097, MIB - 1, MIB, MIB + 1, 2 * MIB, 9 * MIB + 5]
    entries: dict[str, int | str] = {f"sizes/{size}": size for size in sizes}
    entries |= {f"many/{index % 7}/{index}": index * 13 for index in range(300)}
    entries |= {"empty/": "", "link": "-> sizes/1", "dangling": "-> nowhere", "tool": "#!/bin/sh"}
    root = plant(root, entries)
    (root / "tool").chmod(0o2750)
    (root / "many").chmod(0o711)
    return root


def content_of(path: Path, status: os.stat_result) -> object:
    if stat.S_ISREG(status.st_mode):
        return status.st_size, hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    return os.readlink(path) if stat.S_ISLNK(status.st_mode) else status.st_rdev


def attributes_of(path: Path) -> dict[str, bytes]:
    """Extended attributes, ACLs among them."""
    found = {}
    acls = [f"system.posix_acl_{kind}" for kind in ("access", "default")]  # MooseFS lists neither
    for name in {*os.listxattr(path, follow_symlinks=False), *acls}:
        try:
            found[name] = os.getxattr(path, name, follow_symlinks=False)
        except OSError as error:
            if error.errno not in (errno.ENODATA, errno.ENOTSUP):
                raise
    if len(found.get(acls[0], b"")) == 28:  # it only repeats the mode, and MooseFS stores even that
        del found[acls[0]]
    return found


def snapshot(root: Path | str) -> dict[str, tuple[object, ...]]:
    """Times that a copy left to the clock all read "recent". Of several hard links, each gives the
    first one's name. A symbolic link's mode means nothing, though MooseFS varies it."""
    root = Path(root)
    found: dict[str, tuple[object, ...]] = {}
    first_names: dict[int, str] = {}
    for path in sorted([root, *root.rglob("*")]) if os.path.lexists(root) else []:
        name, status = str(path.relative_to(root)), path.lstat()
        found[name] = (
            stat.filemode(status.st_mode | (0o777 if stat.S_ISLNK(status.st_mode) else 0)),
            (status.st_uid, status.st_gid),
            status.st_mtime_ns if status.st_mtime < 1_700_000_000 else "recent",
            content_of(path, status),
            attributes_of(path),
            first_names.setdefault(status.st_ino, name),
        )
    return found


def names(root: Path | str) -> list[str]:
    return sorted(str(path.relative_to(root)) for path in Path(root).rglob("*"))


def visible(root: Path | str) -> list[str]:
    """The names, without rdcp's partial files."""
    return [name for name in names(root) if not name.endswith(".part")]
