"""Runs a command in a fresh network namespace, and writes down what it tried to reach and where it listened.

    unshare --map-root-user --net python offline.py FINDINGS.json COMMAND...

The namespace has only loopback, so each attempt at another address fails, and the kernel counts it.
"""

import fcntl
import ipaddress
import json
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil

SET_FLAGS = 0x8914
UP = 1


def counters():
    lines = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counts = {
        names[0].rstrip(":") + name: int(value)
        for names, values in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(names[1:], values[1:], strict=True)
    }
    ipv6 = Path("/proc/net/snmp6")
    if ipv6.exists():
        counts |= {name: int(value) for name, value in map(str.split, ipv6.read_text().splitlines())}
    return counts


def attempts():
    """Those without a route, and datagrams that nobody took, as a query to a name server on loopback would be."""
    counts = counters()
    return sum(counts.get(name, 0) for name in ("IpOutNoRoutes", "Ip6OutNoRoutes", "UdpNoPorts", "Udp6NoPorts"))


def open_listeners():
    for connection in psutil.net_connections("tcp"):
        address = ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
        if connection.status == psutil.CONN_LISTEN and not address.is_loopback:
            yield f"{address}:{connection.laddr.port}"


def main(findings, *command):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this namespace has a network"
    with socket.create_server(("", 0)) as server, socket.socket() as client:
        # While loopback is down, not even this process's own server has a route. That shows that attempts are counted.
        assert client.connect_ex(("127.0.0.1", server.getsockname()[1]))
        assert attempts()
        fcntl.ioctl(client, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    before = attempts()
    listeners = set()
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            listeners.update(open_listeners())
            time.sleep(1)
    Path(findings).write_text(json.dumps({"attempts": attempts() - before, "listeners": sorted(listeners)}))
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
