"""Talks to a link-reflector through ordinary sockets, and checks what comes back.

wire_probe.py echo HOST PORT [COUNT]: by the kernel's UDP, as one segmented train.
wire_probe.py tagged IFACE HOST PORT VLAN DSCP: by frames built here, in a VLAN.
wire_probe.py announcement IFACE HOST: waits for HOST to announce itself.
wire_probe.py tap IFACE HOST QUEUES: makes a TAP with that many queues, and asks for HOST on each.
"""

import fcntl
import os
import select
import signal
import socket
import struct
import sys

SOL_PACKET, PACKET_AUXDATA, UDP_SEGMENT = 263, 8, 103
TUNSETIFF, MULTI_QUEUE_TAP = 0x400454ca, 0x1102
OUR_MAC, OUR_HOST = bytes.fromhex("02aabbccddee"), socket.inet_aton("10.77.0.200")


def echo(host, port, count="1"):
    payloads = [bytes([i]) * 1000 for i in range(int(count))]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(20)
        udp.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 1000)
        udp.connect((host, int(port)))
        udp.send(b"".join(payloads))
        assert sorted(udp.recv(65536) for _ in payloads) == payloads


def open_raw(interface):
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    raw.bind((interface, 0))
    raw.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    raw.settimeout(20)
    return raw


def receive(raw, wanted):
    """The next frame that is wanted, and the VLAN tag that the kernel took off it."""
    while True:
        frame, extras, _, source = raw.recvmsg(65536, 64)
        if source[2] != socket.PACKET_OUTGOING and wanted(frame):
            tag, tag_type = struct.unpack_from("HH", extras[0][2], 16)
            return frame, (tag_type, tag)


def checksum(header):
    return 0xffff - sum(struct.unpack("!10H", header)) % 0xffff


def arp_request(target):
    return bytes.fromhex("0001080006040001") + OUR_MAC + OUR_HOST + bytes(6) + target


def tagged(interface, host, port, vlan, dscp):
    raw, target, port, vlan = open_raw(interface), socket.inet_aton(host), int(port), int(vlan)

    def send(mac, tag, kind, body):
        raw.send(mac + OUR_MAC + struct.pack("!HHH", 0x8100, tag, kind) + body)

    def datagram(payload):
        fields = [0x45, 0, 28 + len(payload), 0, 0, 64, 17, 0, OUR_HOST, target]
        fields[7] = checksum(struct.pack("!BBHHHBBH4s4s", *fields))
        udp = struct.pack("!4H", 5000, port, 8 + len(payload), 0)
        return struct.pack("!BBHHHBBH4s4s", *fields) + udp + payload

    send(b"\xff" * 6, vlan, 0x0806, arp_request(target))
    reply, tag = receive(raw, lambda frame: frame[:6] == OUR_MAC)
    assert tag == (0x8100, vlan) and reply[20:22] == b"\0\2" and reply[28:32] == target, reply

    send(reply[6:12], vlan + 1, 0x0800, datagram(b"in another VLAN"))
    send(reply[6:12], vlan, 0x0800, datagram(b"in ours"))
    reply, tag = receive(raw, lambda frame: frame[:6] == OUR_MAC)
    assert tag == (0x8100, vlan) and reply[42:] == b"in ours", reply
    assert reply[15] == int(dscp) << 2 | 0b10 and checksum(reply[14:34]) == 0xffff, reply


def announcement(interface, host):
    raw, address = open_raw(interface), socket.inet_aton(host)
    print("listening", flush=True)
    receive(raw, lambda arp: arp[12:14] == b"\x08\x06" and arp[28:32] == arp[38:42] == address)


def tap(interface: str, host: str, count: str) -> None:
    queues = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(int(count))]
    address = socket.inet_aton(host)
    for queue in queues:
        fcntl.ioctl(queue, TUNSETIFF, struct.pack("16sH22x", interface.encode(), MULTI_QUEUE_TAP))
    print("listening", flush=True)

    def await_arp(target: bytes) -> None:
        while os.read(select.select(queues, [], [], 30)[0][0], 2048)[38:42] != target:
            pass

    await_arp(address)
    for queue in queues:
        os.write(queue, b"\xff" * 6 + OUR_MAC + b"\x08\x06" + arp_request(address))
        await_arp(OUR_HOST)
    print("answered", flush=True)
    signal.pause()


PROBES = {"echo": echo, "tagged": tagged, "announcement": announcement, "tap": tap}
PROBES[sys.argv[1]](*sys.argv[2:])
