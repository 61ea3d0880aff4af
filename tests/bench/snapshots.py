#!/usr/bin/env python3
"""Runs the same scenarios from snapshots and from their start, and compares their records and their times.

Each run has one core. The part `drawn` has only scenarios of the estimate phase, four to a boot. The part `search` has
only a search, and `shrink` shrinks a failure from the target's suite. The part `native` needs root. It runs the same
cluster and clients once on the real kernel, with no fault. The part `memory` compares the peaks of a search with two
jobs and of one that is ten times as long.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from common import SAFE, Json, children, report, shard_records

TARGETS = ["etcd", "zookeeper", "nats", "redis-sentinel", "ipfs", "postgres", "galera", "mysql", "kafka", "hdfs", "hbase"]
SHARDS = 100
PARTS = ["drawn", "search", "shrink", "native", "memory"]
HERE = Path(__file__).resolve().parent
FAILURES = {"etcd": "one-member-loses-a-write", "zookeeper": "first-snapshot-lost", "nats": "lost-message", "redis-sentinel": "everysec"}


def fresh_run(args: argparse.Namespace, target: str, options: list[str]) -> list[str]:
    """Removes what the last run left, and returns the command for another."""
    for old in ["out", "corpus"]:
        shutil.rmtree(args.folder / old, ignore_errors=True)
    shared = ["--policy=pull-request", "--seed", str(args.seed), "--cover=0", "--corpus=corpus", "--out=out"]
    return [str(args.faultgate), "run", target, *shared, *SAFE.get(target, []), *options]


def measure(args: argparse.Namespace, target: str, options: list[str]) -> tuple[dict[str, Json], float]:
    command = fresh_run(args, target, ["--jobs=1", *options])
    started = time.monotonic()
    done = subprocess.run(command, cwd=args.folder, capture_output=True, text=True, check=False)
    took = time.monotonic() - started
    for line in done.stderr.splitlines():
        if "snapshots" in line or done.returncode > 1:
            print(f"  {line}")
    return shard_records(args.folder / "out"), took


def shrink(args: argparse.Namespace, target: str) -> bool:
    def once(*more: str) -> tuple[Json, float]:
        (args.folder / "shrunk.toml").unlink(missing_ok=True)
        started = time.monotonic()
        done = subprocess.run([*command, *more], cwd=args.folder, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout), time.monotonic() - started

    file = HERE.parent.parent / "runner/targets/suites" / target / f"{FAILURES[target]}.toml"
    # The failure may have moved to a nearby scenario since it was recorded.
    replayed = json.loads(subprocess.run([args.faultgate, "replay", file, "--json"], stdout=subprocess.PIPE, check=False).stdout)
    file = (replayed["nearby"] or {}).get("scenario", file)
    command = [args.faultgate, "shrink", file, "--json", f"--budget={args.shrink}"]
    (branched, fast), (cold, slow) = once(), once("--cold")
    text = f"{cold['scenarios']} scenarios in {fast:.0f} s against {slow:.0f} s cold, {slow / fast:.2f} times as fast"
    return report(branched == cold, f"{target}, shrink: {text}")


def native(args: argparse.Namespace, target: str) -> bool:
    said = subprocess.run([args.faultgate, "doctor", "--faults", target], capture_output=True, text=True, check=False).stdout
    if not (place := re.search(r"traces: (.*)", said)):
        sys.exit(said)
    private = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = [*private, sys.executable, str(HERE / "native.py"), f"{place[1]}/first/hosts.json"]
    ran = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return report(ran["acknowledged"] > 0, f"{target}, native: {ran['wall']:.1f} s a scenario, with {ran['cpu']:.2f} s of CPU")


def resident(pid: int) -> int:
    """The kilobytes of a process and all below it. A shared page counts once."""
    own = 0
    with contextlib.suppress(OSError):
        own = sum(map(int, re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)))
    return own + sum(map(resident, children(pid)))


def memory(args: argparse.Namespace, target: str) -> bool:
    def in_files() -> int:
        """The nodes' disks are files in memory."""
        return int(re.findall(r"Shmem: +(\d+)", Path("/proc/meminfo").read_text())[0])

    def peak(scenarios: int) -> float:
        command = fresh_run(args, target, ["--jobs=2", f"--search={scenarios}", "--estimate=0", f"--shard=1/{SHARDS}"])
        most, before = 0, in_files()
        with subprocess.Popen(command, cwd=args.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None:
                most = max(most, resident(run.pid) + in_files() - before)
                time.sleep(1)
        if len(shard_records(args.folder / "out")) < scenarios:
            sys.exit(f"{target}: the search ended early, with status {run.returncode}")
        return most / 1024

    few, many = peak(args.scenarios // 10), peak(args.scenarios)
    return report(many < 7 * 1024, f"{target}, memory: {many:.0f} MiB, against {few:.0f} MiB for a tenth of the scenarios")


def compare(args: argparse.Namespace, target: str, part: str) -> bool:
    if part in ("native", "memory"):
        return (native if part == "native" else memory)(args, target)
    if part == "shrink":
        return target not in FAILURES or shrink(args, target)
    # The first of many shards gets the search. The last has only drawn scenarios, and none of the long controls.
    options = {
        "drawn": ["--search=0", f"--estimate={SHARDS * args.scenarios}", f"--shard={SHARDS}/{SHARDS}"],
        "search": [f"--search={args.scenarios}", "--estimate=0", f"--shard=1/{SHARDS}"],
    }[part]
    (branched, fast), (cold, slow) = (measure(args, target, options + more) for more in ([], ["--cold"]))
    equal = sum(branched.get(key) == facts for key, facts in cold.items())
    speeds = [f"{20 * len(cold) / took:.1f}×" for took in (fast, slow)]
    text = f"{equal} of {len(cold)} records are equal; {speeds[0]} real time against {speeds[1]} cold, {slow / fast:.2f} times as fast"
    return report(0 < equal == len(cold), f"{target}, {part}: {text}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faultgate", type=lambda text: Path(text).resolve())
    parser.add_argument("folder", type=Path)
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--scenarios", type=int, default=200)
    parser.add_argument("--shrink", type=int, default=40, help="the budget for shrinking")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["XDG_DATA_HOME"] = str(args.folder.resolve() / "data")
    for target in args.targets:
        subprocess.run([args.faultgate, "fetch", target], capture_output=True, check=True)
    met = [compare(args, target, part) for target in args.targets for part in args.parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
