"""node3 serves NFS and MooseFS, and node1 and node2 mount them, with their usual caches."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from support.daemon import eventually

from .hosts import Shell

# How each is mounted. The server squashes root where the name says so.
MOUNTS = {
    "nfs4": "mount -t nfs -o vers=4.2 node3:/plain",
    "nfs3-nolock": "mount -t nfs -o vers=3,nolock node3:/run/disk/nfs/plain",
    "nfs4-squashed": "mount -t nfs -o vers=4.2 node3:/squashed",
    "moosefs": "mfsmount -H node3 -o mfsnice=0",
    "moosefs-squashed": "mfsmount -H node3 -o mfsnice=0",
}
LOAD = "for module in /run/modules/*.ko; do busybox insmod $module || true; done"
SERVE_NFS = r"""
cd /run/disk; mkdir -m 1777 -p nfs/plain nfs/squashed
mount -t nfsd nfsd /proc/fs/nfsd; mount -t tmpfs none /var/lib/nfs; touch /var/lib/nfs/etab
printf 'sunrpc 111/tcp portmapper\nsunrpc 111/udp portmapper\n' >>/etc/services
echo '_rpc:*:998:65534::/run:/bin/false' >>/run/passwd; rpcbind
share() { exportfs -o "rw,no_subtree_check,$2" 198.51.100.0/24:/run/disk/nfs$1; }
share "" fsid=0,no_root_squash; share /plain fsid=1,no_root_squash
mount --bind nfs/squashed nfs/squashed; share /squashed fsid=2,root_squash
rpc.mountd; rpc.nfsd --grace-time 10 --lease-time 10
"""
SERVE_MOOSEFS = r"""
mkdir -p {folder}/chunks; cd {folder}
cp /var/lib/mfs/metadata.mfs.empty metadata.mfs
echo '* / rw,maproot={root}' >exports; echo $PWD/chunks >disks
printf '%s\n' WORKING_USER=root WORKING_GROUP=root DATA_PATH=$PWD EXPORTS_FILENAME=$PWD/exports \
  HDD_CONF_FILENAME=$PWD/disks MASTER_HOST={master} HDD_LEAVE_SPACE_DEFAULT=0 NICE_LEVEL=0 >settings
mfsmaster -c settings start; mfschunkserver -c settings start
"""
STOP_MOOSEFS = """
cd /run/disk/moosefs; mfschunkserver -c settings kill; mfsmaster -c settings kill; rm -r $PWD
"""


def serving_moosefs(name: str, folder: Path | str, master: str) -> str:
    root = "65534:65534" if "squashed" in name else "0"
    return SERVE_MOOSEFS.format(root=root, folder=folder, master=master)


def on_each(shells: list[Shell], script: str) -> None:
    """What the script leaves running does not hold the login open."""
    quietly = f"(set -e; {script}) </dev/null >/run/log 2>&1; status=$?; cat /run/log; exit $status"
    with ThreadPoolExecutor() as pool:
        for done in pool.map(Shell.run, shells, [quietly] * len(shells)):
            assert done.returncode == 0, done.stdout


def prepare(roots: list[Shell]) -> None:
    on_each(roots, f"{LOAD}; mount -t tmpfs none /mnt")
    on_each(roots[2:], SERVE_NFS)


@contextmanager
def mounted(roots: list[Shell], name: str) -> Iterator[None]:
    """On /mnt. MooseFS runs only meanwhile, as its idle threads keep an emulated CPU busy."""
    clients, server = roots[:2], roots[2:]
    moosefs = name.startswith("moosefs")
    if moosefs:
        on_each(server, serving_moosefs(name, "/run/disk/moosefs", "node3"))
    on_each(clients, f"{MOUNTS[name]} /mnt")
    try:
        writing = "echo >/mnt/ready && rm /mnt/ready"
        eventually(lambda: clients[0].run(writing).returncode == 0, seconds=120)
        yield
    finally:
        on_each(clients, "umount /mnt")
        if moosefs:
            on_each(server, STOP_MOOSEFS)
