#!/usr/bin/env python3
"""Measures how long a search takes to find each release bug of bugs.toml, beside a random search.

Each search has one core to itself, starts with no corpus, and is stopped at the first scenario that shows the bug.
Bugs with the same arguments share a search.
Each result is kept in OUT_DIR, so a benchmark that was stopped goes on where it was. Exits 1 if a bar is missed.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

from common import Json, report

HERE = Path(__file__).resolve().parent
BUGS: dict[str, Json] = tomllib.loads((HERE / "bugs.toml").read_text())
VARIANTS = {"guided": [], "random": ["--strategy=random"], "cold": ["--cold"]}
# Fewer scenarios than this do not show that a control is free of the bug.
LEAST_CONTROL = 10
# The exit statuses of a campaign that came to its end.
VERDICTS = (0, 1, 3)


def shows(bug: Json, facts: Json) -> bool:
    breaks = [(name, it["broken"]) for name, it in facts["invariants"].items() if isinstance(it, dict) and "broken" in it]
    own = [it for name, first in breaks for it in [first, *first.get("also", [])] if f"{name}: {it['symptom']}".startswith(bug["finding"])]
    return any(re.search(bug.get("says", ""), it["detail"]) for it in own) and any(it["kind"] in bug["needs"] for it in facts["fired"])


def journal_of(run: subprocess.Popen[bytes]) -> Path:
    """Waits until the campaign has its packages, and begins to run."""
    while run.poll() is None:
        with contextlib.suppress(OSError, StopIteration):
            return next(it for fd in Path(f"/proc/{run.pid}/fd").iterdir() if (it := fd.readlink()).parent.name == "journals")
        time.sleep(0.05)
    sys.exit(f"{run.args} ended with status {run.returncode}")


def results(run: subprocess.Popen[bytes], journal: Path, deadline: float) -> Iterator[Json]:
    """The facts of each scenario of a running campaign, as it adds them to its journal."""
    with journal.open() as file:
        # The same search must not resume from it.
        journal.unlink()
        line = ""
        while time.monotonic() < deadline:
            line += file.readline()
            if line.endswith("\n"):
                yield from (json.loads(text)["facts"] for text in line.split(" ", 1)[1:])
                line = ""
            elif run.poll() is None:
                time.sleep(0.05)
            elif run.returncode in VERDICTS:
                return
            else:
                sys.exit(f"{run.args} ended with status {run.returncode}")


def search(args: argparse.Namespace, bugs: list[str], tag: str, words: list[str], seconds: float) -> None:
    """Runs one search until it has shown each of the bugs, and keeps a result for each. It outlasts `seconds` only to have enough scenarios for a control."""
    scratch, wanted, count = args.out / f"{bugs[0]}.{tag}", list(bugs), 0
    places = [f"--{it}={scratch / it}" for it in ["out", "corpus", "log"]]
    command = [args.faultgate, "run", *words, *places, "--search=1000", "--estimate=0", "--cover=0", "--shrink=0", "--jobs=1"]

    def keep(name: str, found: bool, took: float) -> None:
        (args.out / f"{name}.{tag}.json").write_text(json.dumps({"found": found, "seconds": took, "scenarios": count}))
        wanted.remove(name)

    with subprocess.Popen(command, cwd=HERE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        journal, started = journal_of(run), time.monotonic()
        for facts in results(run, journal, started + max(seconds, args.seconds)):
            count += 1
            for name in [name for name in wanted if shows(BUGS[name], facts)]:
                keep(name, True, time.monotonic() - started)
            if not wanted or (count >= LEAST_CONTROL and time.monotonic() >= started + seconds):
                break
        run.kill()
    for name in list(wanted):
        keep(name, False, seconds)
    shutil.rmtree(scratch, ignore_errors=True)


def result(args: argparse.Namespace, name: str, key: str, tag: str, flags: list[str], seconds: float) -> Json:
    """The result of a search with a bug's arguments for `key`, which are its `run` or its `control`."""
    words, kept = BUGS[name][key], args.out / f"{name}.{tag}.json"
    if not kept.exists():
        alike = [it for it in args.bugs if BUGS[it].get(key) == words and not (args.out / f"{it}.{tag}.json").exists()]
        search(args, alike, tag, [*words, *flags], seconds)
    return json.loads(kept.read_text())


def measure(args: argparse.Namespace, name: str, variant: str) -> tuple[bool, float]:
    """Whether most seeds find the bug, and the median time. A miss counts as the time that it was given."""
    bug, seeds = BUGS[name], range(1, args.seeds + 1)
    runs = [result(args, name, "run", f"{variant}.{seed}", [*VARIANTS[variant], f"--seed={seed}"], args.seconds) for seed in seeds]
    shown = " ".join(f"{'' if it['found'] else '>'}{it['seconds']:.0f}" for it in runs)
    median, is_found = statistics.median(it["seconds"] for it in runs), 2 * sum(it["found"] for it in runs) > len(runs)
    if is_found and variant == "guided" and "control" in bug:
        control = result(args, name, "control", "control", ["--seed=1"], max(2 * median, 30))
        is_found = not control["found"] and control["scenarios"] >= LEAST_CONTROL
        shown += f"; {'ALSO IN' if control['found'] else 'absent from'} {control['scenarios']} scenarios of its control"
    print(f"       {name:24} {variant:7} {median:5.0f} s   {shown}", flush=True)
    return is_found, median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faultgate", type=lambda text: Path(text).resolve())
    parser.add_argument("out", type=lambda text: Path(text).resolve(), metavar="OUT_DIR")
    parser.add_argument("--bugs", nargs="+", choices=list(BUGS), default=[name for name, bug in BUGS.items() if "half" in bug])
    parser.add_argument("--variants", nargs="+", choices=list(VARIANTS), default=["guided", "random"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=int, default=1200, help="for each search")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["XDG_DATA_HOME"] = str(args.out / "data")
    table = {(name, variant): measure(args, name, variant) for name in args.bugs for variant in dict.fromkeys(["guided", *args.variants])}

    found = [name for name in args.bugs if table[name, "guided"][0]]
    systems = len({BUGS[name]["system"] for name in found})
    met = [report(len(found) >= 15 and systems >= 5, f"{len(found)} of {len(args.bugs)} bugs in most seeds, on {systems} systems")]
    for variant in set(args.variants) - {"guided"}:
        for half in dict.fromkeys(BUGS[name].get("half", "other") for name in args.bugs):
            names = [name for name in args.bugs if BUGS[name].get("half", "other") == half]
            ratio = statistics.geometric_mean(table[name, variant][1] / table[name, "guided"][1] for name in names)
            bar = 5 if (variant, half) == ("random", "held-out") else 1
            met.append(report(ratio >= bar, f"{variant} takes {ratio:.2f} times as long, over {len(names)} {half} bugs"))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
