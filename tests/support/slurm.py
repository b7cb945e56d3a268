"""Debian's Slurm, with the controller on a Network's head and a slurmd on each of its nodes."""

import os
import subprocess

from .daemon import eventually
from .network import HEAD, Network

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={head}
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
MessageTimeout=10
ReturnToService=2
GresTypes=gpu
NodeName=node[1-{nodes}] CPUs=2 RealMemory=1000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, network: Network) -> None:
        self.network = network
        folder = network.folder / "slurm"
        folder.mkdir()
        self.file = folder / "slurm.conf"
        self.file.write_text(
            CONFIGURATION.format(head=HEAD, folder=folder, nodes=len(network.nodes))
        )
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        # For a command that runs on the head.
        self.prefix = [*network.on(HEAD), "env", f"SLURM_CONF={self.file}"]
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/{name}" for option, name in files.items()]
        network.start(HEAD, "/usr/sbin/munged", "--foreground", "--force", *options)
        eventually((folder / "munge").exists)
        network.start(HEAD, "/usr/sbin/slurmctld", "-D", "-f", self.file)
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}
        for node in network.nodes:
            self.start_node(node)
        self.await_idle()

    def start_node(self, node: str) -> None:
        command = ["env", f"SLURM_CONF={self.file}", "/usr/sbin/slurmd", "-D", "-N", node]
        self.daemons[node] = self.network.start(node, *command)

    def ask(self, *command: str) -> str:
        return subprocess.check_output([*self.prefix, *command], text=True, timeout=60)

    def await_idle(self) -> None:
        eventually(lambda: self.ask("sinfo", "--noheader", "--format=%t") == "idle\n")
