"""What the benchmarks share."""

import contextlib
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# Without it, a known failure stops a server in many scenarios.
SAFE = {"zookeeper": ["--set=snapshot.trust.empty=true"]}


def report(met: bool, text: str) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    return met


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            found += map(int, (task / "children").read_text().split())
    return found
