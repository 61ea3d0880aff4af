#!/usr/bin/env python3
"""Runs the cluster of a `hosts.json`, which `faultgate doctor` writes, on the real kernel in real time.

usage: unshare --net --mount --pid --fork --mount-proc --kill-child native.py HOSTS_JSON [back-to-back]

It needs root. Each host has its own network namespace on a private bridge, and the root that its
guests would have. There is no fault. Prints the wall time, and the CPU time of the nodes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import Json

GUEST = 1000
PATIENCE = 120


def sh(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True)


def furnish(root: Path, layout: Json, host: Json) -> None:
    def at(path: str) -> Path:
        place = root / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    names = "".join(f"{it['address']} {it['name']}\n" for it in layout["hosts"])
    at("etc/hosts").write_text(f"127.0.0.1 localhost\n{names}")
    at("etc/nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    at("etc/passwd").write_text(f"guest:x:{GUEST}:{GUEST}::/data:/bin/sh\n")
    at("etc/group").write_text(f"guest:x:{GUEST}:\n")
    for name, text in host["config"].items():
        at(f"config/{name}").write_text(text)
    for name in ["data", "tmp", "dev/shm"]:
        at(name).mkdir()
        os.chown(at(name), GUEST, GUEST)
    # Instrumented code marks its places there.
    at("dev/probes").write_bytes(bytes(4 << 20))
    os.chown(at("dev/probes"), GUEST, GUEST)
    for path, target in [*layout["links"], ["dev/fd", "/proc/self/fd"], ["dev/stderr", "/proc/self/fd/2"]]:
        at(path).symlink_to(target)
    machine = [[path, path] for path in ["/proc", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]]
    for target, source in layout["mounts"] + machine:
        if not at(target).exists():
            at(target).mkdir() if Path(source).is_dir() else at(target).touch()
        sh("mount", "--bind", "-o", "ro", source, at(target))


def connect(host: Json) -> None:
    name = host["name"]
    sh("ip", "netns", "add", name)
    sh("ip", "link", "add", "name", name, "master", "lan", "up", "type", "veth", "peer", "name", "eth0", "netns", name)
    for words in [f"address add {host['address']}/8 dev eth0", "link set dev eth0 up", "link set dev lo up"]:
        sh("ip", "-n", name, *words.split())


def start(roots: Path, host: Json, **env: str) -> subprocess.Popen[bytes]:
    name = host["name"]
    enter = ["/usr/bin/nsenter", f"--net=/run/netns/{name}", "/usr/bin/unshare", f"--root={roots / name}", "--wd=/data"]
    command = [*enter, f"--setuid={GUEST}", f"--setgid={GUEST}", *host["argv"]]
    with open(roots / f"{name}.out", "ab") as out:
        return subprocess.Popen(command, env={"HOME": "/data"} | host["env"] | env, stdout=out, stderr=out)


def cpu_seconds() -> float:
    """Of every other process that we can see, and of those that they have waited for."""
    stats = (path.read_text() for path in Path("/proc").glob("[0-9]*/stat") if path.parent.name != "1")
    return sum(int(ticks) for stat in stats for ticks in stat.rsplit(")", 1)[1].split()[11:15]) / os.sysconf("SC_CLK_TCK")


def run(roots: Path, layout: Json, env: dict[str, str]) -> Json:
    hosts = layout["hosts"]
    split = next(index for index, host in enumerate(hosts) if host["name"] == "observer")
    began = time.monotonic()
    for node in hosts[:split]:
        start(roots, node)
    while start(roots, hosts[split]).wait() != 0:
        if time.monotonic() > began + PATIENCE:
            sys.exit("the cluster did not serve:\n" + (roots / "n1.out").read_text()[-2000:])
        time.sleep(0.1)
    for client in [start(roots, host, **env) for host in hosts[split + 1 :]]:
        client.wait()
    start(roots, hosts[split], FAULTGATE_PHASE="final").wait()
    printed = "".join((roots / f"{host['name']}.out").read_text() for host in hosts[split + 1 :])
    return {"wall": time.monotonic() - began, "cpu": cpu_seconds(), "acknowledged": printed.count('"type":"ok"')}


def main() -> None:
    if os.getpid() != 1:
        sys.exit(__doc__)
    layout = json.loads(Path(sys.argv[1]).read_text())
    # All of this goes with our namespaces. Data is in memory, as under the supervisor.
    roots = Path(tempfile.gettempdir(), "faultgate-native")
    roots.mkdir(exist_ok=True)
    for place in [roots, "/run"]:
        sh("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", place)
    sh("ip", "link", "add", "name", "lan", "up", "type", "bridge")
    for host in layout["hosts"]:
        furnish(roots / host["name"], layout, host)
        connect(host)
    print(json.dumps(run(roots, layout, {"FAULTGATE_DURATION_MS": "0"} if sys.argv[2:] else {})))


if __name__ == "__main__":
    main()
