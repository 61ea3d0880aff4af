#!/usr/bin/python3 -S
"""A node that moves money between two accounts, and uses the real Antithesis SDK.

With `--mode=careless` it saves each account by itself, so a crash between the two loses money.
Without arguments it is the workload.
"""

import os
import sys
import time

if len(sys.argv) == 1 and os.environ["FAULTGATE_PHASE"] != "run":
    sys.exit()
sys.path.append("/app/antithesis.zip")

from antithesis.assertions import always, reachable, sometimes
from antithesis.lifecycle import send_event, setup_complete

TOTAL = 1000


def save(left, right):
    with open("accounts.new", "w") as file:
        file.write(f"{left} {right}")
    os.rename("accounts.new", "accounts")


def node():
    recovered = os.path.exists("accounts")
    sometimes(recovered, "a node recovers")
    if not recovered:
        save(TOTAL, 0)
    with open("accounts") as file:
        left, right = map(int, file.read().split())
    always(left + right == TOTAL, "no money is lost", {"total": left + right})
    setup_complete()
    while True:
        time.sleep(0.1)
        left -= 1
        if "--mode=careless" in sys.argv:
            save(left, right)
        send_event("debited", {"left": left})
        right += 1
        save(left, right)


def workload():
    reachable("a client runs")
    for kind in "invoke", "ok":
        print(f'{{"process":0,"type":"{kind}","f":"read","value":null}}')


if len(sys.argv) > 1:
    node()
else:
    workload()
