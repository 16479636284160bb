"""A keyed port on loopback that takes one step at a time, and checks all that it receives."""

import secrets
import socket
import struct
import time

from wire import (ACK_REQUEST, EARLY, KEYS, Noise, Offer, Packet, Type, checksummed, is_sealed,
                  require, tagged_message)

PATIENCE_S = 20


class Port:
    """It talks to one address, `remote`."""

    def __init__(self, remote):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.remote = remote
        self.address = "%s:%d" % self.socket.getsockname()
        self.place = secrets.token_bytes(8)
        self.connection = None

    def send(self, datagram):
        self.socket.sendto(datagram, self.remote)

    def expect(self, *types, where=lambda packet: True):
        """The next such packet. Others, such as repeats and probes, are checked and passed over."""
        deadline, passed = time.monotonic() + PATIENCE_S, []
        while (left_s := deadline - time.monotonic()) > 0:
            self.socket.settimeout(left_s)
            try:
                datagram, source = self.socket.recvfrom(65536)
            except TimeoutError:
                break
            if source != self.remote:
                continue
            if not is_sealed(datagram):
                require(checksummed(datagram[4:]) == datagram, f"checksum of {datagram.hex()}")
                packet = Packet.parse(datagram)
            elif self.connection:
                packet = self.connection.open(datagram)
            else:
                continue
            if packet.type in types and where(packet):
                return packet
            passed.append(packet)
        raise AssertionError(f"no {types}, but {len(passed)} others, ending with {passed[-3:]}")

    @staticmethod
    def hello(offer, ack=0):
        return Packet(Type.HELLO, number=1, ack=ack, body=bytes(offer) + bytes(40))

    def get_challenge(self, key):
        offer = Offer()
        self.send(key.sign(self.hello(offer)).plain())
        challenge = key.verify(self.expect(Type.CHALLENGE))
        require(challenge == Packet(Type.CHALLENGE, number=1, body=challenge.body), challenge)
        require(len(challenge.body) == 64 and Offer.parse(challenge.body) == offer, challenge)
        return challenge.body

    def confirm(self, key, terms):
        noise = Noise(key, terms, initiator=True)
        confirmation = key.sign(Packet(Type.CONFIRM, body=terms + noise.write(self.place))).plain()
        self.send(confirmation)
        return noise, confirmation

    def connect(self, key):
        terms = self.get_challenge(key)
        ours, theirs = Offer.parse(terms), Offer.parse(terms[24:])
        noise, confirmation = self.confirm(key, terms)
        accept = key.verify(self.expect(Type.ACCEPT))
        require(accept == Packet(Type.ACCEPT, ours.connection, body=accept.body), accept)
        self.connection = Connection(self, key, ours, theirs, noise, noise.read(accept.body))
        self.connection.handshake = confirmation, accept
        return self.connection

    def get_hello(self, key):
        hello = key.verify(self.expect(Type.HELLO))
        require(hello.connection == 0 and hello.number >= 1 and hello.body[24:] == bytes(40), hello)
        return hello

    def challenge(self, key, hello):
        terms = hello.body[:24] + bytes(Offer()) + secrets.token_bytes(16)
        self.send(key.sign(Packet(Type.CHALLENGE, number=hello.number, body=terms)).plain())
        return terms

    def get_confirmation(self, key, terms):
        confirmation = key.verify(self.expect(Type.CONFIRM))
        require(confirmation.body[:64] == terms, confirmation)
        require(confirmation.connection == confirmation.number == 0, confirmation)
        return confirmation.body[64:]

    def accept(self, key, terms=None):
        terms = terms or self.challenge(key, self.get_hello(key))
        ours, theirs = Offer.parse(terms[24:]), Offer.parse(terms)
        noise = Noise(key, terms, initiator=False)
        place = noise.read(self.get_confirmation(key, terms))
        accept = Packet(Type.ACCEPT, theirs.connection, body=noise.write(self.place))
        self.send(key.sign(accept).plain())
        self.connection = Connection(self, key, ours, theirs, noise, place)
        return self.connection


class Connection:
    """Each data packet holds one record, so its number is also its position."""

    def __init__(self, port, key, ours, theirs, noise, their_place):
        require(theirs.features & KEYS and theirs.largest_frame >= 1200, theirs)
        self.port, self.key, self.noise, self.their_place = port, key, noise, their_place
        self.our_id, self.their_id = ours.connection, theirs.connection
        self.largest_frame = ours.largest_frame
        self.next_number, self.ack = ours.first_number, theirs.first_number

    def open(self, datagram):
        packet = self.noise.incoming.open(datagram)
        require(packet.connection == self.our_id and not packet.flags & EARLY, packet)
        require(len(datagram) <= self.largest_frame, f"a frame of {len(datagram)} bytes")
        return packet

    def packet(self, kind, number=0, body=b"", flags=0):
        return Packet(kind, self.their_id, number, self.ack, body, flags)

    def seal(self, packet):
        return self.noise.outgoing.seal(packet)

    def send(self, packet):
        self.port.send(self.seal(packet))

    def message(self, tag, text):
        number, self.next_number = self.next_number, (self.next_number + 1) % 2**32
        body = tagged_message(number, tag, text.encode())
        return self.packet(Type.DATA, number, body, ACK_REQUEST)

    def await_ack(self):
        self.port.expect(Type.ACK, Type.DATA, where=lambda packet: packet.ack == self.next_number)

    def get_message(self, tag, text):
        data = self.port.expect(Type.DATA, where=lambda packet: packet.number == self.ack)
        require(data.body == tagged_message(self.ack, tag, text.encode()), data)
        self.ack = (self.ack + 1) % 2**32
        self.send(self.packet(Type.ACK, body=bytes(4)))

    def send_pieces(self, packet, count):
        whole = packet.plain()
        size = -(-len(whole) // count)
        for index in reversed(range(count)):
            number, where = struct.unpack("<II", whole[:4] + struct.pack(
                "<HBB", len(whole), index, count))
            self.send(Packet(Type.PIECE, self.their_id, number, where,
                             whole[index * size:][:size]))

    def key_change(self, key, serial, answer, receiver):
        bare = Packet(Type.KEY_CHANGE, receiver, serial, int(answer))
        return Packet(Type.KEY_CHANGE, receiver, serial, int(answer),
                      key.signature(bare.header() + self.noise.binding))

    def check_key_change(self, packet, key):
        require(packet.body == key.signature(packet.header() + self.noise.binding), packet)

    def reset(self):
        return Packet(Type.RESET, self.our_id, 0, self.their_id, self.noise.binding)

    def get_reset(self, removed=False):
        reset = self.key.verify(self.port.expect(Type.RESET, where=lambda packet: packet.flags))
        require(reset == Packet(Type.RESET, self.their_id, int(removed), self.our_id,
                                self.noise.binding), reset)

    def inquiry(self, place):
        return Packet(Type.PROBE, self.their_id, self.our_id, body=self.noise.binding + place,
                      flags=EARLY)
