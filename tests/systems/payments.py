#!/usr/bin/python3 -S
"""Two services: a shop on n1 charges each order to a ledger on n2, and tries again if that fails.

With `--idempotent=false` the ledger cannot tell a retry from a new order, and charges it twice. Without arguments this is
the workload.
"""

import http.client
import http.server
import json
import os
import socket
import sys
import time

PORT = 8080
charges = []


def ask(host, method, body=None, timeout=1):
    """The answer's JSON, or None if there is none."""
    connection = http.client.HTTPConnection(host, PORT, timeout=timeout)
    try:
        connection.request(method, "/charges", body)
        answer = connection.getresponse()
        return json.load(answer) if answer.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def shop(method, order):
    return next(filter(lambda it: it is not None, (ask("n2", method, order) for _ in range(3))), None)


def ledger(method, order):
    if method == "GET":
        return list(enumerate(charges))
    if order not in charges or "--idempotent=false" in sys.argv:
        charges.append(order)
    return [charges.index(order), order]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        order = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode() or None
        answer = (shop if socket.gethostname() == "n1" else ledger)(self.command, order)
        body = json.dumps(answer).encode()
        self.send_response(502 if answer is None else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


def operate(name, order=None):
    event = {"process": 0, "f": name, "key": "charges", "value": order}
    print(json.dumps(event | {"type": "invoke"}), flush=True)
    answer = ask("n1", "POST" if order else "GET", order, timeout=5)
    print(json.dumps(event | ({"type": "info"} if answer is None else {"type": "ok", "value": answer})), flush=True)


def workload(env):
    if env["FAULTGATE_PHASE"] == "ready":
        sys.exit(ask("n1", "GET") is None)
    if env["FAULTGATE_PHASE"] == "final":
        return operate("consume")
    count = int(env["FAULTGATE_OPERATIONS"])
    for number in range(count):
        operate("publish", f"order-{env['FAULTGATE_CLIENT']}-{number}")
        time.sleep(int(env["FAULTGATE_DURATION_MS"]) / count / 1000)


if len(sys.argv) > 1:
    http.server.ThreadingHTTPServer(("", PORT), Handler).serve_forever()
else:
    workload(os.environ)
