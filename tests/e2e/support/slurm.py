"""A real Slurm of one node, with a configuration, a MUNGE socket, a state folder and ports of its own."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from programs import HANG_SECONDS, wait_for

PATH = f"{os.environ['PATH']}:/usr/sbin"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
{node} NodeAddr={address}
PartitionName=all Nodes=ALL Default=YES
"""


def free_ports(address, count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((address, 0))).getsockname()[1] for _ in range(count)
        ]


def own_address():
    """Slurm listens either everywhere or on the address of the host's name."""
    try:
        address = socket.gethostbyname(socket.gethostname())
    except OSError:
        pytest.skip("this host's name has no address")
    if not ipaddress.ip_address(address).is_loopback:
        pytest.skip("this host's name is not a loopback address, so Slurm would listen on the network")
    return address


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")}
        self.daemons = []

    def call(self, *words, **options):
        options = {"env": self.environment, "timeout": HANG_SECONDS} | options
        return subprocess.run(
            list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True, **options
        ).stdout

    def start(self, *words):
        with (self.folder / "log").open("a") as log:
            self.daemons.append(subprocess.Popen(words, env=self.environment, stdout=log, stderr=log))

    def wait_until(self, condition):
        def is_met():
            assert all(daemon.poll() is None for daemon in self.daemons), "one of Slurm's daemons has ended"
            return condition()

        wait_for(is_met)

    def boot(self, address):
        folder = self.folder
        (folder / "slurm.conf").touch()
        node = self.call("slurmd", "-C").splitlines()[0]
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(
                host=socket.gethostname().split(".")[0],
                address=address,
                ports=free_ports(address, 2),
                user=getpass.getuser(),
                folder=folder,
                node=node,
            )
        )
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        self.wait_until((folder / "munge.socket").exists)
        self.start("slurmctld", "-D")
        self.start("slurmd", "-D")
        self.wait_until(lambda: self.call("sinfo", "--noheader", "--format=%T").strip() == "idle")

    def states(self):
        """Of each task of each array, in order."""
        return self.call("squeue", "--noheader", "--array", "--states=all", "--sort=i", "--format=%T").split()

    def stop(self):
        try:
            if len(self.daemons) == 3 and all(daemon.poll() is None for daemon in self.daemons):
                self.call("scancel", "--partition=all")
                self.wait_until(lambda: not self.call("squeue", "--noheader"))
        finally:
            for daemon in reversed(self.daemons):
                daemon.terminate()
                daemon.wait(HANG_SECONDS)
            print((self.folder / "log").read_text())  # pytest shows it after a failure


@contextmanager
def one_node_slurm():
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=PATH):
            pytest.skip(f"{program} is missing: run scripts/setup test")
    if os.geteuid() != 0:
        pytest.skip("slurmd starts jobs only as root")
    address = own_address()
    # Not pytest's folder: a socket's path must be short, and MUNGE wants it within everybody's reach.
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        Path(folder).chmod(0o755)
        slurm = Slurm(Path(folder))
        try:
            slurm.boot(address)
            yield slurm
        finally:
            slurm.stop()
