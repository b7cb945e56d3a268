"""Makes a bootable kernel and initial RAM disk, with the RDMA drivers, from Debian's packages.

Nothing is installed: the packages are unpacked into a cache, and the result is kept there.
"""

import fcntl
import hashlib
import lzma
import os
import platform
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

INIT = Path(__file__).with_name("init.sh")
MODULES = [
    *("virtio_pci", "virtio_net", "virtio_blk", "9pnet_virtio", "9p", "overlay"),
    *("crc32c_generic", "crc32_generic", "ext4", "rdma_ucm", "rdma_rxe"),
    *("sch_netem", "sch_prio", "cls_u32"),
]
# A guest finds these in /run/modules, and loads them only for the tests of shared file systems.
LATER_MODULES = ["nfsd", "nfsv3", "nfsv4", "fuse"]
# The lab's siw has one parameter more. It holds open the moment between the reply to a connection
# and the watching of its socket, which a busy host otherwise shows only now and then.
SIW_INSERTIONS = {
    "int siw_accept(": "static int accept_pause_ms; module_param(accept_pause_ms, int, 0644);",
    "if (wait_for_peer_rts) {": "if (accept_pause_ms) msleep(accept_pause_ms);",
}
PROGRAMS = ["qemu-system-x86_64", "busybox", "cpio", "depmod", "mkfs.ext4", "rdma", "sshd"]
SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"


class Unavailable(Exception):
    """The lab cannot start on this machine; the message says why."""


@dataclass(frozen=True)
class Kernel:
    image: Path
    initrd: Path


def tool(*command: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    result = subprocess.run(
        command,
        cwd=cwd,
        input=stdin,
        capture_output=True,
        timeout=900,
        env={**os.environ, "PATH": SEARCH_PATH, "LC_ALL": "C"},
    )
    if result.returncode != 0:
        raise Unavailable(f"{command[0]} failed: {result.stderr.decode(errors='replace')[-2000:]}")
    return result.stdout


def check_machine() -> None:
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        raise Unavailable("it needs Debian on x86-64, whose kernels it boots")
    missing = [name for name in PROGRAMS if not shutil.which(name, path=SEARCH_PATH)]
    if missing:
        raise Unavailable("these programs are not installed: " + ", ".join(missing))


def dependencies(package: str) -> list[str]:
    return re.findall(r"Depends: (\S+)", tool("apt-cache", "depends", package).decode())


def current_release(series: str) -> str:
    """The release, such as 6.12.57+deb12-amd64, that a kernel series now stands at."""
    known = tool("apt-cache", "pkgnames", "linux-image-").decode().split()
    for package in (f"linux-image-{series}-amd64", "linux-image-amd64"):
        for name in dependencies(package) if package in known else []:
            if name.startswith(f"linux-image-{series}."):
                return name.removeprefix("linux-image-")
    raise Unavailable(f"this distribution offers no Debian kernel of the {series} series")


def unpack(packages: list[str], into: Path) -> None:
    tool("apt-get", "-qq", "download", *packages, cwd=into)
    for archive in into.glob("*.deb"):
        tool("dpkg-deb", "--extract", archive, into)
        archive.unlink()


def build_siw(series: str, release: str, scratch: Path, module: Path) -> None:
    """Debian configures its kernels without soft iWARP, but ships the source."""
    headers = f"linux-headers-{release}"
    helpers = [name for name in dependencies(headers) if re.match("linux-(headers|kbuild)", name)]
    scratch.mkdir()
    unpack([headers, *helpers, f"linux-source-{series}"], scratch)
    sources = scratch / "usr/src"
    driver = f"linux-source-{series}/drivers/infiniband/sw/siw"
    tool(
        "tar", "-xf", sources / f"linux-source-{series}.tar.xz", "--occurrence", driver, cwd=scratch
    )
    accepting = scratch / driver / "siw_cm.c"
    for place, line in SIW_INSERTIONS.items():
        accepting.write_text(accepting.read_text().replace(place, f"{line}\n{place}"))
    makefile = sources / headers / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src", str(sources)))
    (sources / headers / "vmlinux").unlink(missing_ok=True)  # with it, kbuild would want pahole
    jobs = f"-j{os.cpu_count()}"
    tool("make", jobs, "-C", sources / headers, f"M={scratch / driver}", "CONFIG_RDMA_SIW=m")
    tool("strip", "--strip-debug", "-o", module, scratch / driver / "siw.ko")


def pack_initrd(root: Path, release: str, modules: list[str], stage: Path) -> bytes:
    tool("depmod", "--basedir", root, release)
    packed: set[Path] = set()
    for folder, wanted in (("modules", modules), ("later", LATER_MODULES)):
        plan = tool("modprobe", "-d", root, "-S", release, "--show-depends", "--all", *wanted)
        (stage / folder).mkdir(parents=True)
        for path in map(Path, re.findall(r"^insmod (\S+)", plan.decode(), re.MULTILINE)):
            if path not in packed:
                code = path.read_bytes()
                code = lzma.decompress(code) if path.suffix == ".xz" else code
                (stage / folder / f"{len(packed):03}.ko").write_bytes(code)
                packed.add(path)
    shutil.copy(str(shutil.which("busybox")), stage / "busybox")
    shutil.copy(INIT, stage / "init")
    (stage / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(stage)) for path in sorted(stage.rglob("*")))
    return tool("cpio", "--create", "--format=newc", cwd=stage, stdin=names.encode())


def prepare(series: str, driver: str) -> Kernel:
    check_machine()
    release = current_release(series)
    choices = " ".join([*MODULES, *LATER_MODULES, *SIW_INSERTIONS.values()])
    recipe = hashlib.sha256(INIT.read_bytes() + choices.encode()).hexdigest()[:8]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rdcp-lab"
    kept = cache / f"{release}-{driver}-{recipe}"
    cache.mkdir(parents=True, exist_ok=True)
    with open(f"{kept}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several workers may want it at once
        if kept.exists():
            return Kernel(kept / "image", kept / "initrd")
        with tempfile.TemporaryDirectory(dir=cache) as name:
            root = Path(name)
            unpack([f"linux-image-{release}"], root)
            if not (root / "lib").exists():
                (root / "lib").symlink_to("usr/lib")
            modules = MODULES
            if driver == "siw":
                build_siw(series, release, root / "siw", root / f"lib/modules/{release}/siw.ko")
                modules = [*MODULES, "siw"]
            result = root / "result"
            result.mkdir()
            (result / "initrd").write_bytes(pack_initrd(root, release, modules, root / "stage"))
            (root / f"boot/vmlinuz-{release}").rename(result / "image")
            result.rename(kept)
    return Kernel(kept / "image", kept / "initrd")


if __name__ == "__main__":
    # scripts/test has the usual kernels made while it compiles. The tests report a failure.
    with suppress(Unavailable):
        for usual in ("rxe", "siw"):
            prepare("6.12", usual)
