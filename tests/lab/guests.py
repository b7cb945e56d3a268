"""Boots guests that are wired to each other, and to nothing else."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.sshd import unused_port

from . import kernel
from .hosts import Pair, Shell
from .kernel import Unavailable, tool

# One login is shared by all commands, and uses the algorithms that are cheapest to emulate.
SSH_CONFIG = """\
BatchMode yes
LogLevel ERROR
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
KexAlgorithms curve25519-sha256
Ciphers chacha20-poly1305@openssh.com
ControlMaster auto
ControlPath {sockets}/%C
ControlPersist yes
"""
KVM = bool(os.environ.get("RDCP_LAB_KVM"))
BOOT_SECONDS = 180
# A guest that was orphaned ends by itself.
LIFE_SECONDS = 3600


class Guest:
    def __init__(self, run: Path, number: int, rails: int, guests: int = 2) -> None:
        self.guests = guests
        self.run = run
        self.number = number
        self.rails = rails
        self.port = unused_port()
        self.log = run / f"node{number}.log"

    def wiring(self, card: int) -> Iterator[str]:
        """Each guest has a wire to the first, which has a hub if there are several."""

        def wire(guest: int, name: str) -> str:
            server = "on" if self.number == 1 else "off"
            path = f"{self.run}/wire{card}-{guest}"
            return f"stream,server={server},addr.type=unix,addr.path={path},id={name}"

        if self.number > 1 or self.guests == 2:
            yield wire(max(self.number, 2), f"eth{card}")
            return
        yield f"hubport,hubid={card},id=eth{card}"
        for guest in range(2, self.guests + 1):
            yield wire(guest, f"wire{card}-{guest}")
            yield f"hubport,hubid={card},id=port{card}-{guest},netdev=wire{card}-{guest}"

    def wired(self) -> bool:
        return (self.run / f"wire{1 if self.rails == 1 else 3}-{self.guests}").exists()

    def network(self, capture: Path | None) -> Iterator[str]:
        login = f"user,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{self.port}-:22"
        speed = "speed=1000,duplex=full"  # only what the card claims
        for index in range(2 + self.rails):
            mac = f"52:54:00:00:0{index}:0{self.number}"
            for device in [f"{login},id=eth2"] if index == 2 else self.wiring(index):
                yield from ("-netdev", device)
            yield from ("-device", f"virtio-net-pci,netdev=eth{index},mac={mac},romfile=,{speed}")
        if capture:
            yield from ("-object", f"filter-dump,id=capture,netdev=eth0,maxlen=96,file={capture}")

    def processors(self) -> Iterator[str]:
        """A guest with two rails has a core and a NUMA node for each."""
        if self.rails == 1:
            return
        yield from ("-smp", "2,sockets=2")
        for node in range(2):
            yield from ("-object", f"memory-backend-ram,id=memory{node},size=768M")
            yield from ("-numa", f"node,cpus={node},memdev=memory{node}")

    @contextmanager
    def running(self, boot: kernel.Kernel, driver: str, capture: Path | None) -> Iterator[None]:
        disk = self.run / f"node{self.number}.disk"
        if not disk.exists():
            tool("mkfs.ext4", "-q", "-E", "lazy_journal_init=1", disk, "4G")
        settings = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"
        # QEMU translates code anew for each address that it runs at, so these halve a test's time.
        settings += " norandmaps nokaslr init_on_alloc=0 hardened_usercopy=off audit=0 nowatchdog"
        share = "local,security_model=none,readonly=on,multidevs=remap"
        command = [
            *("timeout", str(LIFE_SECONDS), "qemu-system-x86_64", "-nodefaults", "-no-reboot"),
            # With a thread for each core, QEMU 7.2 now and then crashes a guest as it boots.
            *("-accel", "kvm" if KVM else "tcg,thread=single"),
            # Emulated vector and AES instructions are slower than the code that replaces them.
            *(
                "-cpu",
                "max" if KVM else "qemu64",
                "-m",
                "1536M",
                "-display",
                "none",
                "-serial",
                "stdio",
            ),
            *("-kernel", str(boot.image), "-initrd", str(boot.initrd)),
            *("-append", f"{settings} number={self.number} driver={driver}"),
            *("-virtfs", f"{share},path=/,mount_tag=host"),
            *("-virtfs", f"{share},path={self.run}/share,mount_tag=lab"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
            *self.processors(),
            *self.network(capture),
        ]
        with self.log.open("wb") as log:
            self.qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield
        finally:
            self.qemu.terminate()
            self.qemu.wait(timeout=30)

    def wait_for(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + BOOT_SECONDS
        while not condition():
            if self.qemu.poll() is not None or time.monotonic() > deadline:
                console = self.log.read_text(errors="replace")[-3000:]
                raise Unavailable(f"node{self.number} did not start:\n{console}")
            time.sleep(0.1)

    def listening(self) -> bool:
        return b"Server listening" in self.log.read_bytes()

    def shells(self) -> dict[str, Shell]:
        ssh = ["ssh", "-F", f"{self.run}/ssh_config", "-i", f"{self.run}/share/key"]
        return {
            account: Shell([*ssh, "-p", str(self.port), f"{account}@127.0.0.1"])
            for account in ("root", "user")
        }


def lay_out(run: Path, programs: list[Path]) -> None:
    share = run / "share"
    (share / "bin").mkdir(parents=True)
    for program in programs:
        shutil.copy(program, share / "bin")
    shutil.copy(Path(__file__).with_name("boot.sh"), share)
    tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", share / "key")
    (share / "ssh_config").write_text(SSH_CONFIG.format(sockets="~/.ssh"))
    (run / "ssh_config").write_text(SSH_CONFIG.format(sockets=run))


@contextmanager
def lab(
    driver: str, series: str, programs: list[Path], capture: bool = False, rails: int = 1
) -> Iterator[Pair]:
    """With `capture`, QEMU records the start of every packet on the fabric."""
    boot = kernel.prepare(series, driver)
    with ExitStack() as stack:
        # Under /tmp, as the path of a socket must be short.
        run = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rdcp-lab-", dir="/tmp")))
        lay_out(run, programs)
        packets = run / "fabric.pcap" if capture else None
        near, far = Guest(run, 1, rails), Guest(run, 2, rails)
        stack.enter_context(near.running(boot, driver, packets))
        near.wait_for(near.wired)
        stack.enter_context(far.running(boot, driver, None))
        for guest in (near, far):
            guest.wait_for(guest.listening)

        def cut_power() -> None:
            far.qemu.terminate()  # QEMU ends at once, and its guest is told nothing
            far.qemu.wait(timeout=30)
            stack.enter_context(far.running(boot, driver, None))
            far.wait_for(far.listening)

        yield Pair(
            near.shells(),
            far.shells(),
            "node2",
            "/run/disk",
            "/dev/shm",
            [],
            driver,
            series,
            packets,
            cut_power,
        )


@contextmanager
def three_guests(driver: str, programs: list[Path]) -> Iterator[list[dict[str, Shell]]]:
    """node1 to node3, each by account."""
    boot = kernel.prepare("6.12", driver)
    with ExitStack() as stack:
        run = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rdcp-lab-", dir="/tmp")))
        lay_out(run, programs)
        guests = [Guest(run, number, 1, 3) for number in (1, 2, 3)]
        for guest in guests:
            stack.enter_context(guest.running(boot, driver, None))
            guest.wait_for(guest.wired)
        for guest in guests:
            guest.wait_for(guest.listening)
        yield [guest.shells() for guest in guests]
