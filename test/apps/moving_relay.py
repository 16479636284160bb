"""moving_relay.py OWN_HOST SERVER_HOST PORT TRIGGER: a NAT for one client, over IPv6.

The client calls PORT + 1, and the server sees it at PORT + 2. Once the file TRIGGER exists, the
server sees it at PORT + 3, and datagrams of more than 700 bytes are dropped in silence.
"""

import os
import select
import socket
import sys


def bound(host, port):
    made = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    made.bind((host, port))
    return made


def main():
    own, server, port, trigger = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
    inside, before, after = (bound(own, port + offset) for offset in (1, 2, 3))
    client = None
    while True:
        outside = after if os.path.exists(trigger) else before
        for ready in select.select([inside, outside], [], [], 0.1)[0]:
            datagram, source = ready.recvfrom(65536)
            if outside is after and len(datagram) > 700:
                continue
            if ready is inside:
                client = source
                outside.sendto(datagram, (server, port))
            elif client:
                inside.sendto(datagram, client)


if __name__ == "__main__":
    main()
