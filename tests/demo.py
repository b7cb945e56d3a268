"""Copies a sample tree in front of the user, over RDMA wherever that can be had."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from lab.guests import lab
from lab.kernel import Unavailable
from support.sshd import loopback_sshd

NETWORK_FAILURE = 10
# Both trees are on tmpfs, where the NIC may read and write the files' own pages. That
# needs clear data, which a site would allow by trusted_subnets.
SCRIPT = """
set -e
mkdir -p {folder}/data/logs; cd {folder}
head -c {size} /dev/urandom >data/model.bin
head -c 1M /dev/urandom | split -b 8K - data/logs/
ln -s model.bin data/latest
echo
echo '$ rdcp -a --progress {options}data/ {host}:{folder}-copy'
rdcp -a --progress {options}data/ {host}:{folder}-copy
digest='find . -type f | LC_ALL=C sort | xargs sha256sum | sha256sum'
source=$(cd data; sh -c "$digest")
copy=$(${{RDCP_RSH:-ssh}} -n {host} "cd {folder}-copy && $digest; rm -r {folder}-copy")
echo
echo "SHA-256 of the source: ${{source% *}}"
echo "SHA-256 of the copy:   ${{copy% *}}"
[ "$source" = "$copy" ] && echo 'They are identical.'
"""


def on_this_machine(rdcp: Path, options: str) -> int:
    with loopback_sshd(rdcp.parent) as ssh, tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        script = SCRIPT.format(folder=folder, size="24M", host="localhost", options=options)
        settings = [f"RDCP_RSH={ssh}", f"PATH={rdcp.parent}:/usr/bin:/bin"]
        return subprocess.run(["env", *settings, "sh", "-c", script], timeout=300).returncode


def main(rdcp: Path) -> int:
    if any(Path("/sys/class/infiniband").glob("*")):
        print("Copying through this machine's own RDMA device.", flush=True)
        status = on_this_machine(rdcp, "--transport=rdma --encrypt=never --buffers=mapped ")
        if status != NETWORK_FAILURE:
            return status

    print("This machine has no usable RDMA device, so two guests with Soft-RoCE are being booted.")
    print("Their CPUs are emulated: the rate says nothing about hardware.", flush=True)
    with ExitStack() as stack:
        try:
            pair = stack.enter_context(lab("rxe", "6.12", [rdcp]))
        except Unavailable as reason:
            print(f"The lab cannot start: {reason}\nGoing on over TCP.", flush=True)
            return on_this_machine(rdcp, "")
        options = "--transport=rdma --encrypt=never "
        script = SCRIPT.format(folder="/dev/shm/demo", size="96M", host="node2", options=options)
        command = pair.near["root"].command(script, terminal=sys.stdout.isatty())
        status = subprocess.run(command, timeout=300).returncode
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
