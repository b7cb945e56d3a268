"""Random sources, and destinations and snapshots that resemble them."""

import errno
import os
import stat
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from support.trees import MIB, noise

NAMES = ["a", "b", "c.o", "d.txt", "e.txt", ".f", "g h", "[i]", "é", "tmp"]
# Whole seconds apart, as rsync ignores fractions.
TIMES = [1_500_000_000_000_000_000 + step * 100_000_000_007 for step in range(3)]
KINDS = ["file"] * 8 + ["dir"] * 5 + ["link", "link", "fifo", "device", "hard link"]


@dataclass(frozen=True)
class Node:
    kind: str
    mode: int
    time: int
    owner: tuple[int, int]
    size: int = 0
    content: int = 0
    holes: bool = False
    target: str = ""
    attributes: dict[str, bytes] = field(default_factory=dict)


Tree = dict[str, Node]  # by path, parents first


def acl(user: int, permissions: int) -> bytes:
    entries = [(1, 7, -1), (2, permissions, user), (4, 5, -1), (16, 7, -1), (32, 4, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@dataclass
class Designer:
    random: Random
    owners: list[tuple[int, int]]
    devices: bool
    # Whether files of one size and time may differ, which only -c or -I notices.
    sneaky: bool
    read_only: bool
    # Whether a directory may have the name of something else.
    clashes: bool

    def node(self, kind: str) -> Node:
        pick = self.random.choice
        modes = {"dir": [0o755, 0o700, 0o2775], "file": [0o644, 0o755, 0o640]}.get(kind, [0o644])
        modes += [0o555 if kind == "dir" else 0o444] if self.read_only else [0o750]
        node = Node(kind, pick(modes), pick(TIMES), pick(self.owners), content=pick([0, 1]))
        if kind == "link":
            return replace(node, target=pick(["nowhere", "../../elsewhere", "../../plain", "a"]))
        if kind not in ("file", "dir"):
            return node
        choices = [("user.x", b"1"), ("user.x", b"2"), ("user.y", b"")]
        choices += [("system.posix_acl_access", acl(pick([1, 4321]), pick([4, 6])))]
        choices += [("system.posix_acl_default", acl(2, 5))] if kind == "dir" else []
        size = pick([0, 10, 10, 5000, 5000, 70_000, MIB + 4097]) if kind == "file" else 0
        attributes = dict(self.random.sample(choices, pick([0, 0, 1, 2])))
        return replace(node, size=size, holes=pick([False, True]), attributes=attributes)

    def grow(self, tree: Tree, directory: str, most: int) -> None:
        for name in self.random.sample(NAMES, self.random.randint(most // 3, most)):
            path, kind = f"{directory}/{name}", self.random.choice(KINDS)
            files = [other for other, node in tree.items() if node.kind == "file"]
            if path in tree or (kind == "device" and not self.devices):
                continue
            if kind != "hard link":
                tree[path] = self.node(kind)
            elif files:
                tree[path] = replace(self.node(kind), target=self.random.choice(files))
            if kind == "dir" and path.count("/") < 4:
                self.grow(tree, path, min(most, 4) - 1 if path.count("/") > 1 else 5)

    def source(self) -> Tree:
        tree = {".": self.node("dir")}
        self.grow(tree, ".", 9)
        return tree

    def vary(self, node: Node) -> Node:
        other = self.node(node.kind)
        name = self.random.choice(
            ["mode", "time", "owner", "size", "attributes", "target", "content"]
        )
        if name == "content" and node.kind == "file" and not self.sneaky:
            return node
        return replace(node, **{name: getattr(other, name)})

    def likeness(self, source: Tree) -> Tree:
        tree = {".": source["."]}
        for path, node in source.items():
            parent = tree.get(os.path.dirname(path) or ".")
            fate = self.random.choice(["same"] * 5 + ["varied"] * 3 + ["gone", "gone", "other"])
            if not parent or parent.kind != "dir" or (fate == "gone" and path != "."):
                continue
            if fate == "other" and path != "." and self.clashes:
                # rsync leaves a directory writable if it fails to remove it.
                other = self.node(self.random.choice(["file", "dir", "link"]))
                tree[path] = replace(other, mode=other.mode | 0o200)
                if not self.sneaky and tree[path].kind == node.kind:
                    tree[path] = node
            elif node.kind != "hard link":
                tree[path] = self.vary(node) if fate == "varied" else node
            elif tree.get(node.target, node).kind == "file":
                tree[path] = node if fate == "same" else source[node.target]
        extras: Tree = dict(source)
        for path, node in list(tree.items()):
            if node.kind == "dir":
                self.grow(extras, path, 2)
        for path, node in extras.items():
            parent = tree.get(os.path.dirname(path))
            if path not in source and parent and parent.kind == "dir" and node.kind != "hard link":
                tree[path] = node
        return tree


def write(path: Path, node: Node) -> None:
    with path.open("wb") as file:
        if node.holes and node.size > 20_000:
            file.write(noise(5000, node.content))
            file.seek(node.size // 2)
            file.write(bytes(9000) + b"middle")
            file.truncate(node.size)
        else:
            file.write(noise(node.size, node.content))


def build(root: Path, tree: Tree) -> None:
    for name, node in tree.items():
        path = root / name
        if node.kind == "dir":
            path.mkdir()
        elif node.kind == "file":
            write(path, node)
        elif node.kind == "link":
            path.symlink_to(node.target)
        elif node.kind == "hard link":
            path.hardlink_to(root / node.target)
        else:
            kind = stat.S_IFIFO if node.kind == "fifo" else stat.S_IFCHR
            os.mknod(path, kind, os.makedev(1, 3 + 2 * node.content))
    for name, node in reversed(tree.items()):
        path = root / name
        if node.kind == "hard link":
            continue
        os.chown(path, *node.owner, follow_symlinks=False)
        for attribute, value in node.attributes.items():
            # NFS 3 has no extended attributes, and NFS 4 no POSIX ACLs.
            try:
                os.setxattr(path, attribute, value)
            except OSError as error:
                if error.errno != errno.EOPNOTSUPP:
                    raise
        if node.kind != "link":
            path.chmod(node.mode)
        os.utime(path, ns=(node.time, node.time), follow_symlinks=False)
