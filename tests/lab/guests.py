"""Boots guests that are wired to each other, and to nothing else."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.programs import copy_programs
from support.sshd import unused_port

from . import kernel
from .hosts import Pair, Shell, fault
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
LIFE_SECONDS = 7200
# The guests on each card's wire. boot.sh says what each is for.
# A card that is down takes no packets,
# which would block the hub's QEMU, so the third guest is kept off the second rail.
WIRED = {0: (1, 2, 3), 1: (1, 2, 3), 3: (1, 2)}
LOGIN_CARD = 2


class Guest:
    def __init__(self, run: Path, number: int) -> None:
        self.run = run
        self.number = number
        self.port = unused_port()
        self.log = run / f"node{number}.log"

    def wiring(self, card: int) -> Iterator[str]:
        """Each guest has a wire to a hub, which the first one's QEMU provides."""

        def wire(guest: int, name: str) -> str:
            server = "on" if self.number == 1 else "off"
            path = f"{self.run}/wire{card}-{guest}"
            return f"stream,server={server},addr.type=unix,addr.path={path},id={name}"

        if card == LOGIN_CARD:
            yield f"user,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{self.port}-:22,id=eth{card}"
        elif self.number > 1:
            yield wire(self.number, f"eth{card}")
        else:
            yield f"hubport,hubid={card},id=eth{card}"
            for guest in WIRED[card][1:]:
                yield wire(guest, f"wire{card}-{guest}")
                yield f"hubport,hubid={card},id=port{card}-{guest},netdev=wire{card}-{guest}"

    def wired(self) -> bool:
        return all((self.run / f"wire{card}-{WIRED[card][-1]}").exists() for card in WIRED)

    def network(self, capture: Path | None) -> Iterator[str]:
        speed = "speed=1000,duplex=full"  # only what the card claims
        for card in sorted([LOGIN_CARD, *(it for it in WIRED if self.number in WIRED[it])]):
            mac = f"52:54:00:00:0{card}:0{self.number}"
            for device in self.wiring(card):
                yield from ("-netdev", device)
            yield from ("-device", f"virtio-net-pci,netdev=eth{card},mac={mac},romfile=,{speed}")
        if capture:
            yield from ("-object", f"filter-dump,id=capture,netdev=eth0,maxlen=96,file={capture}")

    def processors(self) -> Iterator[str]:
        """Each rail has a core and a NUMA node. Only what asks for the second core uses it."""
        yield from ("-smp", "2,sockets=2", "-m", "1536M")
        for node in range(2):
            yield from ("-object", f"memory-backend-ram,id=memory{node},size=768M")
            yield from ("-numa", f"node,cpus={node},memdev=memory{node}")

    @contextmanager
    def running(self, boot: kernel.Kernel, driver: str, capture: Path | None) -> Iterator[None]:
        disk = self.run / f"node{self.number}.disk"
        if not disk.exists():
            tool("mkfs.ext4", "-q", "-E", "lazy_journal_init=1", disk, "4G")
        settings = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests isolcpus=1"
        # QEMU translates code anew for each address that it runs at, so these halve a test's time.
        settings += " norandmaps nokaslr init_on_alloc=0 hardened_usercopy=off audit=0 nowatchdog"
        share = "local,security_model=none,readonly=on,multidevs=remap"
        command = [
            *("timeout", str(LIFE_SECONDS), "qemu-system-x86_64", "-nodefaults", "-no-reboot"),
            # With a thread for each core, QEMU 7.2 now and then crashes a guest as it boots.
            *("-accel", "kvm" if KVM else "tcg,thread=single"),
            # Emulated vector and AES instructions are slower than the code that replaces them.
            *("-cpu", "max" if KVM else "qemu64"),
            *("-display", "none", "-serial", "stdio"),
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
    copy_programs(programs, share / "bin")
    shutil.copy(Path(__file__).with_name("boot.sh"), share)
    tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", share / "key")
    (share / "ssh_config").write_text(SSH_CONFIG.format(sockets="~/.ssh"))
    (run / "ssh_config").write_text(SSH_CONFIG.format(sockets=run))


@contextmanager
def lab(driver: str, series: str, programs: list[Path], capture: bool = False) -> Iterator[Pair]:
    """With `capture`, QEMU records the start of every packet on the first rail."""
    boot = kernel.prepare(series, driver)
    with ExitStack() as stack:
        # Under /tmp, as the path of a socket must be short.
        run = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rdcp-lab-", dir="/tmp")))
        lay_out(run, programs)
        packets = run / "fabric.pcap" if capture else None
        near, far, third = (Guest(run, number) for number in (1, 2, 3))
        stack.enter_context(near.running(boot, driver, packets))
        near.wait_for(near.wired)

        def start(guest: Guest) -> dict[str, Shell]:
            stack.enter_context(guest.running(boot, driver, None))
            guest.wait_for(guest.listening)
            return guest.shells()

        def cut_power() -> None:
            far.qemu.terminate()  # QEMU ends at once, and its guest is told nothing
            far.qemu.wait(timeout=30)
            start(far)

        start(far)
        near.wait_for(near.listening)
        yield Pair(
            near=near.shells(),
            far=far.shells(),
            far_name="node2",
            disk="/run/disk",
            memory="/dev/shm",
            driver=driver,
            series=series,
            capture=packets,
            cut_power=cut_power,
            start_third=lambda: start(third),
        )


@contextmanager
def second_rail(pair: Pair) -> Iterator[None]:
    """Gives both guests rdma1 on eth3, and puts each rail on a NUMA node of its own."""
    adding = f"""
        number=$(tr -dc 0-9 </proc/sys/kernel/hostname)
        echo 0 >/proc/sys/net/ipv6/conf/eth3/disable_ipv6
        ip address add 203.0.113.$number/24 dev eth3
        ip link set eth3 mtu 9000 up
        ip address add 2001:db8::$number/64 dev eth3 nodad
        rdma link add rdma1 type {pair.driver} netdev eth3
        chmod a+rw /dev/infiniband/*
        echo 0 >/sys/class/net/eth0/device/../numa_node
        echo 1 >/sys/class/net/eth3/device/../numa_node
    """
    removing = "rdma link delete rdma1; ip address flush dev eth3; ip link set eth3 down"
    with fault(pair.near["root"], adding, removing), fault(pair.far["root"], adding, removing):
        yield
