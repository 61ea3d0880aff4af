"""One end of a TCP connection. A client prints the error that ends its wait."""

import errno
import socket
import sys
import time

role, server = sys.argv[1:]
if role == "serve":
    listener = socket.create_server((server, 7000))
    held = listener.accept()
    time.sleep(1000)

client = socket.socket()
if role == "listen":
    client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5)
try:
    client.connect((server, 7000))
    if role == "flood":
        client.sendall(bytes(16 << 20))
    elif role == "half-close":
        time.sleep(3)
        client.shutdown(socket.SHUT_WR)
    client.recv(1)
except OSError as error:
    print(errno.errorcode[error.errno or 0])
