"""Skua's keyed packets, as doc/wire.md describes them. Nothing here does I/O."""

import enum
import hmac
import secrets
import struct
from dataclasses import astuple, dataclass, field, replace

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from dissononce.cipher.aesgcm import AESGCMCipher
from dissononce.dh.x25519.x25519 import X25519DH
from dissononce.hash.sha256 import SHA256Hash
from dissononce.processing.handshakepatterns.interactive.NN import NNHandshakePattern
from dissononce.processing.impl.cipherstate import CipherState
from dissononce.processing.impl.handshakestate import HandshakeState
from dissononce.processing.impl.symmetricstate import SymmetricState
from dissononce.processing.modifiers.psk import PSKPatternModifier

Type = enum.IntEnum("Type", "DATA ACK HELLO CHALLENGE CONFIRM REFUSE RESET PART CLOSE PROBE "
                    "PROBE_ACK PATH_CHALLENGE PATH_RESPONSE PIECE ACCEPT KEY_CHANGE", start=0)
Refusal = enum.IntEnum("Refusal", "BAD_COOKIE TOO_MANY_PEERS CLOSING NO_SUCH_SHARD NOT_SIGNED "
                       "UNKNOWN_KEY NO_KEYS BUSY", start=0)

NEVER_SEALED = {Type.HELLO, Type.CHALLENGE, Type.CONFIRM, Type.REFUSE, Type.RESET, Type.ACCEPT}
ACK_REQUEST, EARLY, SIGNED = 0x01, 0x04, 0x80
PIECES, SHARDS, KEYS = 1 << 2, 1 << 5, 1 << 6
NO_DELAY = 0xffff
SIGNATURE_BYTES = 24
COUNTS_PER_KEY = 1 << 24
HEADER = struct.Struct("<BBHIII")  # From offset 4.


def require(condition, complaint):
    if not condition:
        raise AssertionError(complaint)


def checksummed(rest):
    crc = 0xffffffff
    for byte in rest:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82f63b78 * (crc & 1)
    return struct.pack("<I", crc ^ 0xffffffff) + rest


def is_sealed(datagram):
    return datagram[4] & 15 not in NEVER_SEALED and not datagram[5] & SIGNED


@dataclass(frozen=True)
class Packet:
    type: Type
    connection: int = 0
    number: int = 0
    ack: int = 0
    body: bytes = b""
    flags: int = 0
    delay: int = NO_DELAY

    @staticmethod
    def parse(datagram):
        first, flags, delay, connection, number, ack = HEADER.unpack_from(datagram, 4)
        require(first >> 4 == 1, f"version {first >> 4}")
        return Packet(Type(first & 15), connection, number, ack, datagram[20:], flags, delay)

    def header(self):
        return HEADER.pack(0x10 | self.type, self.flags, self.delay, self.connection, self.number,
                           self.ack)

    def plain(self):
        return checksummed(self.header() + self.body)


@dataclass(frozen=True)
class Offer:
    incarnation: int = field(default_factory=lambda: secrets.randbits(64))
    connection: int = field(default_factory=lambda: secrets.randbits(32) | 1)
    first_number: int = 0xffffffff  # So that numbers and positions wrap at once.
    features: int = KEYS | PIECES
    largest_frame: int = 1400

    @staticmethod
    def parse(body):
        return Offer(*struct.unpack_from("<QIIII", body))

    def __bytes__(self):
        return struct.pack("<QIIII", *astuple(self))


class Key:
    def __init__(self):
        self.secret = secrets.token_bytes(32)
        self.id = int.from_bytes(self._derive(b"skua 1 key id")[:8], "little") or 1
        self.name = f"{self.id:016x}"
        self.pre_shared = self._derive(b"skua 1 noise")
        self._signing = self._derive(b"skua 1 signing")

    def _derive(self, label):
        return hmac.digest(self.secret, label, "sha256")

    def signature(self, covered):
        return struct.pack("<Q", self.id) + hmac.digest(self._signing, covered, "sha256")[:16]

    def sign(self, packet):
        packet = replace(packet, flags=packet.flags | SIGNED)
        return replace(packet, body=packet.body + self.signature(packet.header() + packet.body))

    def verify(self, packet):
        """Gives the packet as it was before it was signed."""
        bare = replace(packet, flags=packet.flags & ~SIGNED, body=packet.body[:-SIGNATURE_BYTES])
        require(self.sign(bare) == packet, f"not signed with {self.name}: {packet}")
        return bare


class Direction:
    """Seals or opens what one side sends."""

    def __init__(self, key):
        self._keys = [key]
        self.next_count = 0

    @staticmethod
    def _nonce(count):
        return struct.pack(">4xQ", count)

    def _cipher(self, count):
        while len(self._keys) <= count // COUNTS_PER_KEY:
            rekeyed = AESGCM(self._keys[-1]).encrypt(self._nonce(2**64 - 1), bytes(32), b"")
            self._keys.append(rekeyed[:32])
        return AESGCM(self._keys[count // COUNTS_PER_KEY])

    def seal(self, packet):
        count, header = self.next_count, packet.header()
        self.next_count += 1
        return (struct.pack("<I", count % 2**32) + header +
                self._cipher(count).encrypt(self._nonce(count), packet.body, header))

    def open(self, datagram):
        """Loopback keeps the order, so a count that does not rise has been used twice."""
        count, = struct.unpack_from("<I", datagram)
        require(count >= self.next_count, f"count {count} after {self.next_count - 1}")
        body = self._cipher(count).decrypt(self._nonce(count), datagram[20:], datagram[4:20])
        self.next_count = count + 1
        return replace(Packet.parse(datagram), body=body)


class Noise:
    """One side's handshake. After both messages it has `binding`, `outgoing` and `incoming`."""

    def __init__(self, key, prologue, initiator):
        self._initiator = initiator
        self._symmetric = SymmetricState(CipherState(AESGCMCipher()), SHA256Hash())
        self._state = HandshakeState(self._symmetric, X25519DH())
        self._state.initialize(PSKPatternModifier(0).modify(NNHandshakePattern()), initiator,
                               prologue, psks=(key.pre_shared,))
        name = self._state.protocol_name
        require(name == "Noise_NNpsk0_25519_AESGCM_SHA256", name)

    def write(self, place):
        message = bytearray()
        self._split(self._state.write_message(place, message))
        return bytes(message)

    def read(self, message):
        require(len(message) == 56, f"a Noise message of {len(message)} bytes")
        place = bytearray()
        self._split(self._state.read_message(message, place))
        return bytes(place)

    def _split(self, ciphers):
        if ciphers:
            self.binding = self._symmetric.get_handshake_hash()
            # dissononce has no public way to a key, and its own rekey does not cut to 32 bytes.
            directions = [Direction(cipher._key) for cipher in ciphers]
            self.outgoing, self.incoming = directions[::1 if self._initiator else -1]


def tagged_message(position, tag, payload):
    """The body of a data packet with one whole message in the request lane."""
    return struct.pack("<BIBBHQ", 0, position, 0, 0x01, len(payload), tag) + payload
