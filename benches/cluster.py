#!/usr/bin/env python3
"""Times `cluster install` beside Ansible's copy and run of a makeself package, on 32 nodes simulated by a local sshd.

Usage: benches/cluster.py BINARY [VENDOR_TREE]. The default is the vllm-ascend 0.23.0 tree in CI_TOOLS.
The variable NODES sets another number of nodes. Needs root, and what `.ci/checks/cluster` and `package` install.
The nodes share this machine's CPUs and disk with the controller.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

NODE_COUNT = int(os.environ.get("NODES", "32"))
ADDRESSES_PER_SSHD = 16
ADDRESSES = [f"127.0.0.{11 + node}" for node in range(NODE_COUNT)]

INSTALLER = """#!/bin/sh
set -e
rm -rf "$1/vendors/bench"
mkdir -p "$1/vendors"
cp -r bench "$1/vendors/"
"""

# Ansible's fastest configuration: no facts, pipelining, one shared connection a node, and no waiting for other nodes.
PLAYBOOK = """
- hosts: all
  gather_facts: false
  strategy: free
  tasks:
    - copy: {src: "{{ package }}", dest: "{{ home }}/package.run", mode: "755"}
      register: copied
    - command: "{{ home }}/package.run --quiet --nox11 -- {{ home }}/stock"
      when: copied.changed
"""


def run_command(*command: str | Path) -> str:
    completed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if completed.returncode:
        sys.exit(f"{command[0]} failed:\n{completed.stdout}{completed.stderr}")
    return completed.stdout


def make_packages(binary: Path, tree: Path) -> None:
    """Versions 1.0.0 and 2.0.0, in `<version>/` for omni-pack and as `<version>.run` from makeself."""
    shutil.copytree(tree, "stock/bench")
    Path("stock/install.sh").write_text(INSTALLER)
    Path("stock/install.sh").chmod(0o755)
    for version in ("1.0.0", "2.0.0"):
        run_command(binary, "pack", tree, "--vendor", "bench", "--version", version, "--out", version)
        run_command("makeself", "--gzip", "--complevel", "4", "--nomd5", "--sha256", "stock", f"{version}.run", version,
            "./install.sh")  # fmt: skip


@contextmanager
def start_sshd(addresses: list[str], port: int) -> Iterator[None]:
    work_directory = Path.cwd()
    lines = [f"ListenAddress {address}:{port}" for address in addresses]
    lines += [
        f"HostKey {work_directory}/key",
        f"AuthorizedKeysFile {work_directory}/key.pub",
        "StrictModes no",
        "UsePAM no",
    ]
    lines += ["PasswordAuthentication no", "PidFile none", "MaxStartups 100", "Subsystem sftp internal-sftp"]
    lines += [f"Match LocalAddress {address}\nSetEnv HOME={work_directory}/nodes/{address}" for address in addresses]
    config, log = work_directory / f"{addresses[0]}.conf", work_directory / f"{addresses[0]}.log"
    config.write_text("\n".join(lines) + "\n")
    log.touch()
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", config, "-E", log], env={}) as daemon:
        try:
            while log.read_text().count("Server listening") < len(addresses):
                if daemon.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield
        finally:
            daemon.terminate()


def write_inventory(port: int) -> None:
    work_directory = Path.cwd()
    run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    Path("known_hosts").write_text("[127.0.0.*]:* " + Path("key.pub").read_text())
    Path("ssh_config").write_text(
        f"Port {port}\nIdentityFile {work_directory}/key\nUserKnownHostsFile {work_directory}/known_hosts\n"
    )
    home_directories = {address: work_directory / "nodes" / address for address in ADDRESSES}
    for home in home_directories.values():
        home.mkdir(parents=True)
    lines = (
        f"{address} home={home} install_path={home}/ours ansible_remote_tmp={home}/tmp\n"
        for address, home in home_directories.items()
    )
    Path("hosts").write_text("".join(lines))
    Path("play.yml").write_text(PLAYBOOK)
    os.environ.update(
        ANSIBLE_HOME=f"{work_directory}/ansible",
        ANSIBLE_PIPELINING="1",
        ANSIBLE_PYTHON_INTERPRETER="/usr/bin/python3",
        ANSIBLE_SSH_ARGS=f"-F {work_directory}/ssh_config -o ControlMaster=auto -o ControlPersist=600",
        ANSIBLE_SSH_CONTROL_PATH=f"{work_directory}/%%h.socket",
        ANSIBLE_TIMEOUT="120",
        LC_ALL="C.UTF-8",
    )


def get_busy_seconds() -> float:
    """The CPU time of the whole machine, since the nodes' processes are not our children."""
    user, nice, system, _idle, _waiting, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def time_command(*command: str | Path) -> tuple[float, float, str]:
    os.sync()
    wall_seconds, cpu_seconds = time.monotonic(), get_busy_seconds()
    output = run_command(*command)
    return time.monotonic() - wall_seconds, get_busy_seconds() - cpu_seconds, output


def compare_with_ansible(binary: Path, label: str, version: str) -> None:
    node_options = ["-i", "hosts", "--ssh-config", "ssh_config", "--parallel", str(NODE_COUNT)]
    omni_seconds, omni_cpu, report = time_command(binary, "cluster", "install", version, *node_options, "--json")
    package = f"package={Path.cwd()}/{version}.run"
    try:
        ansible_seconds, ansible_cpu, _ = time_command(
            "ansible-playbook", "-i", "hosts", "-f", str(NODE_COUNT), "-e", package, "play.yml"
        )
    finally:
        for control_socket in Path().glob("*.socket"):
            run_command("ssh", "-F", "none", "-S", control_socket, "-O", "exit", control_socket.stem)
    payload_mb, program_mb = (
        sum(n[key] for n in json.loads(report)["nodes"]) / 1e6 for key in ("payload_bytes", "program_bytes")
    )
    print(
        f"{label:<14} omni-pack {omni_seconds:5.1f} s ({omni_cpu:5.1f} s CPU)   Ansible {ansible_seconds:5.1f} s ({ansible_cpu:5.1f} s CPU)"
        f"   {ansible_seconds / omni_seconds:4.1f}x   sent {payload_mb:.0f} MB of packages, {program_mb:.0f} MB of omni-pack",
        flush=True,
    )


def time_large_inventory(binary: Path, node_count: int) -> None:
    """Times the controller on a large inventory. The nodes are local shells, which share a small installed tree."""
    Path("small/op_api/lib").mkdir(parents=True)
    run_command("g++", "-shared", "-x", "c++", os.devnull, "-o", "small/op_api/lib/libcust_opapi.so")
    run_command(binary, "pack", "small", "--vendor", "small", "--version", "1.0.0", "--out", "small-dist")
    Path("many").write_text(f"n[1:{node_count}] ansible_connection=local install_path={Path.cwd()}/shared\n")
    run_command(binary, "cluster", "install", "small-dist", "-i", "many", "--limit", "n1")
    wall_seconds, cpu_seconds, _ = time_command(binary, "cluster", "status", "-i", "many")
    print(
        f"`cluster status` of {node_count} nodes without ssh: {wall_seconds:.1f} s ({cpu_seconds:.1f} s CPU, the nodes' included)"
    )


def main() -> None:
    binary, *tree = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch_directory, ExitStack() as daemons:
        os.chdir(scratch_directory)
        os.environ["OMNI_PACK_HOME"] = f"{scratch_directory}/home"
        make_packages(binary, tree[0] if tree else Path(os.environ["CI_TOOLS"], "vllm-ascend/custom_transformer"))
        with socket.create_server((ADDRESSES[0], 0)) as probe:
            port = probe.getsockname()[1]
        write_inventory(port)
        Path("/run/sshd").mkdir(exist_ok=True)
        for first_index in range(0, NODE_COUNT, ADDRESSES_PER_SSHD):
            daemons.enter_context(start_sshd(ADDRESSES[first_index : first_index + ADDRESSES_PER_SSHD], port))
        print(f"{NODE_COUNT} nodes, a package of {next(Path('1.0.0').glob('*.run')).stat().st_size / 1e6:.0f} MB")
        compare_with_ansible(binary, "Bare nodes", "1.0.0")
        compare_with_ansible(binary, "Upgrade", "2.0.0")
        compare_with_ansible(binary, "Nothing to do", "2.0.0")
        time_large_inventory(binary, 1000)


if __name__ == "__main__":
    main()
