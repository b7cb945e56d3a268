"""The packaged unit, run by a real systemd in a guest: its hardening must leave RDMA working."""

import secrets
import shlex
from pathlib import Path

import pytest
from support.daemon import eventually, parse_log

from .copier import assert_went_by_rdma

UNIT = Path(__file__).parents[2] / "packaging/systemd/rdcpd.service"
CONFIGURATION = """
listen = "198.51.100.2:7900"
[keys.test]
file = "/etc/rdcp/key"
[exports.all]
path = "/"
user = "user"
write = "test"
"""
# systemd is the first process of a namespace, and knows no unit but this and empty targets.
START = """
mkdir -p /etc/rdcp /run/units/rdcpd.service.d; cd /run/units
echo {configuration} >/etc/rdcp/rdcpd.toml; (umask 77; echo {key} >/etc/rdcp/key)
echo {unit} >rdcpd.service
printf '[Service]\\nStandardOutput=append:/run/service.log' >rdcpd.service.d/log.conf
for name in sysinit basic; do echo '[Unit]' >$name.target; done
cp /run/bin/rdcpd /usr/bin; touch /run/service.log
mount -t cgroup2 none /sys/fs/cgroup
container=lab SYSTEMD_UNIT_PATH=/run/units unshare --pid --fork --kill-child --mount-proc \\
  /lib/systemd/systemd --unit=rdcpd.service --log-target=console </dev/null >/run/init.log 2>&1 &
echo $! >/run/init.pid
"""
SYSTEMCTL = "nsenter --all --target $(pgrep -P $(cat /run/init.pid)) systemctl"


def test_the_unit_serves_by_rdma_reloads_and_stops(pair, copiers):
    if (pair.driver, pair.series) != ("rxe", "6.12"):
        pytest.skip("one kind of guest is enough")
    far, key = pair.far["root"], secrets.token_hex(32)

    def lines(event):
        return parse_log(far.output("cat /run/service.log"), event)

    texts = {"configuration": CONFIGURATION, "unit": UNIT.read_text(), "key": key}
    far.output(START.format(**{name: shlex.quote(text) for name, text in texts.items()}))
    try:
        assert eventually(lambda: lines("started"), seconds=120)[0]["landlock"] == "yes"
        pair.near["root"].output(f"umask 77; echo {key} >/run/service.key")
        far.output(f"chgrp -R user {copiers('root').on('memory')}")
        summary, errors, traffic = copiers("root").copy(
            "pull", "--key-file=/run/service.key", "--lanes=4", remote="rdcp://node2:7900/all"
        )
        assert_went_by_rdma(pair, summary, traffic)
        # An ordinary user's 8 MiB of locked memory would not hold these.
        assert (errors, summary["chunk_size"], summary["io"]) == ("", 1 << 20, "uring")

        far.output(f"{SYSTEMCTL} reload rdcpd; echo mistake >>/etc/rdcp/rdcpd.toml")
        assert far.run(f"{SYSTEMCTL} reload rdcpd").returncode != 0
        far.output(f"{SYSTEMCTL} is-active rdcpd; {SYSTEMCTL} stop rdcpd")
        assert [len(lines(event)) for event in ("reloaded", "not-reloaded", "stopped")] == [1, 1, 1]
    finally:
        print(far.output("kill -KILL $(cat /run/init.pid); cat /run/init.log /run/service.log"))
