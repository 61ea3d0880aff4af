#!/usr/bin/env python3
"""Measures the shipped targets and hunts the public failures of bugs.toml, for docs/performance.md.

Each command is run once and kept in OUT_DIR, so a benchmark that was stopped goes on where it
was. Use a new directory for a new build. Exits 1 if a bar is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HERE = Path(__file__).resolve().parent
TARGETS = sorted(path.stem for path in (HERE / "../../runner/targets").glob("*.toml"))
BUGS: dict[str, Json] = tomllib.loads((HERE / "bugs.toml").read_text())


def report(met: bool, text: str) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    return met


def symptoms(ran: Json) -> list[str]:
    return [f"{it['invariant']}: {it['symptom']} x{it['count']}" for it in ran["findings"]]


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.out: Path = args.out.resolve()

    def faultgate(self, name: str, *words: object) -> Json:
        kept = self.out / f"{name}.json"
        if not kept.exists():
            start, command = time.monotonic(), [self.args.faultgate.resolve(), "--json", *map(str, words)]
            done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=False)
            if not done.stdout or "error" in (answer := json.loads(done.stdout)):
                sys.exit(f"{name}: {done.stderr}")
            kept.write_text(json.dumps(answer | {"wall": time.monotonic() - start}))
        return json.loads(kept.read_text())

    def run(self, name: str, *flags: object, estimate: int = 0, search: int = 0) -> Json:
        """A campaign with a corpus of its own."""
        places = ["--out", self.out / name, "--corpus", self.out / f"{name}.corpus", "--log", self.out / f"{name}.log"]
        sizes = ["--estimate", estimate, "--search", search, "--cover", 0, "--shrink", 0]
        return self.faultgate(name, "run", *flags, *places, *sizes, "--seed", self.args.seed)

    def traces(self, name: str) -> list[str]:
        records = map(json.loads, (self.out / name / "records.jsonl").read_text().splitlines())
        return [it["facts"]["trace_hash"] for it in records if it["slot"]["phase"] == "estimate"]

    def sound(self) -> bool:
        """The second run has the first scenarios of the first, on one core, which also gives the speed."""
        met, (size, twice) = True, (self.args.scenarios, min(50, self.args.scenarios))
        for target in self.args.targets:
            ran = self.run(target, target, estimate=size)
            again = self.run(f"{target}.again", target, "--jobs", 1, estimate=twice)
            equal = sum(a == b for a, b in zip(self.traces(target), self.traces(f"{target}.again"), strict=False))
            text = (
                f"{target}: {equal} of {twice} traces equal; {ran['inconclusive']} of {size} inconclusive; "
                f"{again['virtual_seconds'] / again['wall']:.1f}x real time; findings {symptoms(ran)}"
            )
            met &= report(equal == twice and ran["inconclusive"] <= 1 and not ran["findings"], text)
        return met

    def bug(self, name: str, bug: Json) -> bool:
        """A campaign does not stop at other findings, so the budget doubles until this one shows."""

        def its_own(ran: Json) -> Json | None:
            fits = (it for it in ran["findings"] if bug["symptom"] in f"{it['invariant']}: {it['symptom']}")
            return next(fits, None)

        budget, size, finding = self.args.budget, 10, None
        while finding is None and size < budget:
            size = min(2 * size, budget)
            ran = self.run(f"{name}.{size}", *bug["run"], **{bug.get("phase", "search"): size})
            finding = its_own(ran)
        if finding is None:
            return report(False, f"{name}: not in {size} scenarios; others {symptoms(ran)}")
        small = self.out / f"{name}.toml"
        shrunk = self.faultgate(f"{name}.shrunk", "shrink", finding["scenario"], "--invariant", finding["invariant"], "--out", small, "--budget", 100)
        replays = self.faultgate(f"{name}.replay", "replay", small)["reproduced"]
        control = self.run(f"{name}.control", *bug["control"], **{bug.get("phase", "search"): size})
        count = finding["first"]["index"] + 1
        text = (
            f"{name}: in scenario {count}, after about {ran['wall'] * count / ran['scenarios']:.0f} s. {shrunk['sentence']}. "
            f"Replays: {replays}. On the control, in {size}: {symptoms(control)}"
        )
        return report(replays and its_own(control) is None, text)

    def bugs(self) -> bool:
        found = [BUGS[name] for name in self.args.bugs if self.bug(name, BUGS[name])]
        systems = len({bug["system"] for bug in found})
        return report(len(found) >= 10 and systems >= 5, f"{len(found)} of {len(self.args.bugs)} failures, on {systems} systems")

    def hunt(self) -> bool:
        """Only a person can say whose a finding is, so any is a miss."""
        met = True
        for target in self.args.targets:
            rounds: list[Json] = []
            while sum(ran["wall"] for ran in rounds) < 60 * self.args.minutes:
                name = f"{target}.hunt"
                places = ["--out", self.out / f"{name}.{len(rounds)}", "--corpus", self.out / f"{name}.corpus"]
                sizes = ["--estimate=0", "--cover=0", "--search=200", f"--seed={self.args.seed + len(rounds)}"]
                rounds.append(self.faultgate(f"{name}.{len(rounds)}", "run", target, *places, *sizes))
            found = sorted({symptom for ran in rounds for symptom in symptoms(ran)})
            met &= report(not found, f"{target}: {sum(ran['scenarios'] for ran in rounds)} guided scenarios; findings {found}")
        return met


def main() -> None:
    parts = ["sound", "bugs", "hunt"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faultgate", type=Path)
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--bugs", nargs="+", choices=list(BUGS), default=list(BUGS))
    parser.add_argument("--scenarios", type=int, default=300, help="for `sound`")
    parser.add_argument("--budget", type=int, default=320, help="for each of `bugs`; over 10")
    parser.add_argument("--minutes", type=int, default=30, help="for each target's `hunt`")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    os.makedirs(args.out, exist_ok=True)
    results = [getattr(Bench(args), part)() for part in args.parts]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
