"""Hosts that are namespaces on one bridge, which leads nowhere else. It needs root."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

HEAD = "head"
# A host that was orphaned ends by itself.
LIFE_SECONDS = 3600


class Network:
    """The hosts are head, and node1 and so on. They share the files, all but the directory `local`:
    for each it is the one that disk_of() gives."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.local = folder / "local"
        self.pids: dict[str, int] = {}

    @property
    def nodes(self) -> list[str]:
        return [host for host in self.pids if host != HEAD]

    def disk_of(self, host: str) -> Path:
        return self.folder / "disks" / host

    def on(self, host: str) -> list[str]:
        """A prefix for a command, which keeps its directory."""
        return ["nsenter", f"--target={self.pids[host]}", "--net", "--mount", "--uts", "--wd=."]

    def run(self, host: str, script: str) -> None:
        subprocess.run([*self.on(host), "sh", "-ec", script], check=True, timeout=60)

    def start(self, host: str, *command: str | Path) -> subprocess.Popen[bytes]:
        with (self.folder / f"{host}.log").open("ab") as log:
            process = subprocess.Popen(
                [*self.on(host), *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.stack.callback(process.wait, timeout=30)
        self.stack.callback(process.kill)
        return process

    def add(self, host: str, address: str) -> None:
        self.disk_of(host).mkdir(parents=True)
        script = f"""hostname {host}; ip link set lo up
            mount --bind {self.folder}/hosts /etc/hosts
            mount --bind {self.disk_of(host)} {self.local}
            echo; exec sleep {LIFE_SECONDS}"""
        unshare = ["unshare", "--net", "--mount", "--uts", "sh", "-ec", script]
        holder = self.stack.enter_context(subprocess.Popen(unshare, stdout=subprocess.PIPE))
        self.stack.callback(holder.kill)
        if not holder.stdout or not holder.stdout.readline():
            raise RuntimeError(f"cannot make the namespaces of {host}")
        self.pids[host] = holder.pid
        if host == HEAD:
            # Otherwise it borrows a port's address, and changes it when that cable is pulled.
            self.run(HEAD, "ip link add switch address 02:00:00:00:00:01 up type bridge")
        self.run(
            HEAD, f"ip link add to-{host} up master switch type veth peer eth0 netns {holder.pid}"
        )
        self.run(host, f"ip address add {address}/24 dev eth0; ip link set eth0 up")

    def shape(self, host: str, rate: str) -> None:
        """Its link, in both directions."""
        bucket = f"root tbf rate {rate} burst 256k latency 20ms"
        self.run(host, f"tc qdisc replace dev eth0 {bucket}")
        self.run(HEAD, f"tc qdisc replace dev to-{host} {bucket}")

    def bytes_sent(self, host: str) -> int:
        """As the kernel has counted them on its link."""
        rows = [line.split() for line in Path(f"/proc/{self.pids[host]}/net/dev").open()]
        return next(int(row[9]) for row in rows if row[0] == "eth0:")


@contextmanager
def network(folder: Path, nodes: int) -> Iterator[Network]:
    names = [HEAD, *(f"node{number}" for number in range(1, nodes + 1))]
    addresses = {name: f"192.0.2.{100 + number}" for number, name in enumerate(names)}
    with ExitStack() as stack:
        made = Network(folder, stack)
        made.local.mkdir(parents=True)
        rows = [f"{address} {name}\n" for name, address in addresses.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *rows]))
        for name, address in addresses.items():
            made.add(name, address)
        yield made
