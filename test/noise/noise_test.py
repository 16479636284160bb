#!/usr/bin/python3
"""Skua against a peer that was written from doc/wire.md, on an independent Noise.

Usage: noise_test.py PROGRAM [unittest's arguments]
"""

import os
import sys
import tempfile
import unittest
from dataclasses import replace

sys.dont_write_bytecode = True
try:
    from peer import Port
    from skua_end import SkuaEnd
    from wire import (COUNTS_PER_KEY, EARLY, KEYS, SHARDS, Key, Offer, Packet, Refusal, Type)
except ModuleNotFoundError as missing:
    if missing.name.split(".")[0] not in ("dissononce", "cryptography"):
        raise
    print("Skipped: needs python3-dissononce and python3-cryptography.")
    sys.exit(77)

# The values of skua::Error.
NONE, TOO_MANY_PEERS, PEER_RESET, PEER_CLOSED, UNAUTHENTICATED = "0", "5", "18", "19", "29"


class Case(unittest.TestCase):
    program = ""

    def setUp(self):
        self.key, self.other_key = Key(), Key()

    def key_file(self, *keys):
        descriptor, path = tempfile.mkstemp(prefix="skua-noise-")
        self.addCleanup(os.remove, path)
        with open(descriptor, "w") as file:
            file.writelines(key.secret.hex() + "\n" for key in keys)
        return path

    def start_skua(self, *keys, port=0):
        self.skua = SkuaEnd(self.program, keys and self.key_file(*keys), port)
        self.addCleanup(self.skua.kill)

    def start(self, *keys):
        self.start_skua(*keys)
        self.port = Port(self.skua.address)
        self.addCleanup(self.port.socket.close)

    def call_skua(self, *more_keys):
        self.start(*more_keys, self.key)
        connection = self.port.connect(self.key)
        self.assertEqual(self.skua.event("up"), self.key.name)
        return connection

    def be_called(self):
        self.start(self.key)
        self.skua.tell("send", self.port.address, 1, "first")
        return self.take_call()

    def take_call(self, terms=None):
        connection = self.port.accept(self.key, terms)
        connection.get_message(1, "first")
        self.assertEqual(self.skua.event("sent"), NONE)
        self.assertEqual(self.skua.event("up"), self.key.name)
        return connection

    def assert_received(self, connection, tag, text):
        self.assertEqual(self.skua.event("received"), f"{tag} {connection.key.name} {text}")
        connection.await_ack()

    def exchange(self, connection):
        tag = 0x0123456789abcdef
        connection.send(connection.message(tag, "from-python"))
        self.assert_received(connection, tag, "from-python")
        self.skua.tell("send", self.port.address, tag + 1, "from-skua")
        connection.get_message(tag + 1, "from-skua")
        self.assertEqual(self.skua.event("sent"), NONE)

    def assert_unanswered(self, datagram, *types):
        """Answers keep their order, so none has come if a later hello's is the first."""
        self.port.send(datagram)
        self.port.send(self.key.sign(replace(Port.hello(Offer()), number=99)).plain())
        answer = self.port.expect(Type.CHALLENGE, *types)
        self.assertEqual((answer.type, answer.number), (Type.CHALLENGE, 99))


class Traffic(Case):
    def test_skua_accepts(self):
        connection = self.call_skua(self.other_key)
        self.exchange(connection)
        self.exchange(connection)

    def test_skua_initiates(self):
        self.exchange(self.be_called())

    def test_repeated_confirmation_gets_the_same_accept(self):
        connection = self.call_skua()
        confirmation, accept = connection.handshake
        self.port.send(confirmation)
        self.assertEqual(self.key.verify(self.port.expect(Type.ACCEPT)), accept)
        self.exchange(connection)

    def test_resend_keeps_its_number_and_takes_a_new_count(self):
        connection = self.call_skua()
        self.skua.tell("send", self.port.address, 2, "again")
        self.port.expect(Type.DATA)
        connection.get_message(2, "again")

    def test_changed_and_replayed_packets_are_counted_drops(self):
        connection = self.call_skua()
        before = self.skua.drops()
        sealed = connection.seal(connection.message(2, "once"))
        offsets = [0, 5, 6, 12, 16, 20, len(sealed) - 1]
        for offset in offsets:
            self.port.send(sealed[:offset] + bytes([sealed[offset] ^ 1]) + sealed[offset + 1:])
        for datagram in (sealed[:-1], sealed, sealed):
            self.port.send(datagram)
        self.assert_received(connection, 2, "once")
        self.exchange(connection)
        self.assertEqual(self.skua.drops() - before, len(offsets) + 2)

    def test_skua_follows_rekeys_until_the_count_passes_32_bits(self):
        connection = self.call_skua()
        for rekeys in range(1, 258):
            connection.noise.outgoing.next_count = rekeys * COUNTS_PER_KEY - 1
            old, new = (connection.seal(connection.message(rekeys, text)) for text in "ab")
            for datagram in (old, new) if rekeys % 2 else (new, old):
                self.port.send(datagram)
            self.assertEqual(self.skua.event("received"), f"{rekeys} {self.key.name} a")
            self.assert_received(connection, rekeys, "b")

    def test_size_of_a_probe_includes_the_tag(self):
        connection = self.call_skua()
        for size in (36, 1300):
            connection.send(connection.packet(Type.PROBE, body=bytes(size - 36)))
            self.assertEqual(self.port.expect(Type.PROBE_ACK).number, size)

    def test_each_piece_is_sealed(self):
        connection = self.call_skua()
        connection.send_pieces(connection.message(2, "x" * 1000), 3)
        self.assert_received(connection, 2, "x" * 1000)


class KeyChange(Case):
    def request(self, connection, key, serial):
        return connection.seal(connection.key_change(key, serial, False, connection.their_id))

    def test_skua_answers(self):
        connection = self.call_skua(self.other_key)
        self.assert_unanswered(self.request(connection, Key(), 1), Type.KEY_CHANGE)
        for _ in range(2):
            self.port.send(self.request(connection, self.other_key, 2))
            answer = self.port.expect(Type.KEY_CHANGE)
            self.assertEqual((answer.number, answer.ack), (2, 1))
            connection.check_key_change(answer, self.other_key)
        self.assert_unanswered(self.request(connection, self.key, 1), Type.KEY_CHANGE)
        self.assertEqual(self.skua.ask("keys", self.key_file(self.other_key)), self.other_key.name)
        connection.key = self.other_key
        self.exchange(connection)

    def test_skua_asks_until_it_is_answered(self):
        connection = self.be_called()
        self.skua.ask("keys", self.key_file(self.other_key, self.key))
        for _ in range(2):
            request = self.port.expect(Type.KEY_CHANGE)
            self.assertEqual((request.number, request.ack), (1, 0))
            connection.check_key_change(request, self.other_key)
        self.assertEqual(self.skua.ask("key", self.port.address), self.key.name)
        connection.send(connection.key_change(self.other_key, 1, True, connection.their_id))
        connection.key = self.other_key
        self.exchange(connection)
        self.skua.ask("keys", self.key_file(self.other_key))
        self.exchange(connection)

    def test_removing_the_key_resets_the_connection(self):
        connection = self.call_skua()
        self.exchange(connection)
        self.skua.ask("keys", self.key_file(self.other_key))
        connection.get_reset(removed=True)
        self.assertEqual(self.skua.event("down"), UNAUTHENTICATED)


class Ending(Case):
    def test_close_gets_a_signed_reset(self):
        connection = self.call_skua()
        self.exchange(connection)
        connection.send(connection.packet(Type.CLOSE, connection.next_number))
        connection.get_reset()
        self.assertEqual(self.skua.event("down"), PEER_CLOSED)

    def test_part_gets_a_signed_reset(self):
        connection = self.call_skua()
        self.exchange(connection)
        connection.send(connection.packet(Type.PART, connection.next_number))
        connection.get_reset()
        self.assertEqual(self.skua.event("down"), NONE)

    def test_skua_closes(self):
        connection = self.be_called()
        self.skua.close()
        self.assertEqual(self.port.expect(Type.CLOSE).number, connection.ack)
        self.port.send(self.key.sign(connection.reset()).plain())
        self.assertEqual(self.skua.wait(), 0)

    def test_restarted_skua_hints_and_answers_an_inquiry(self):
        connection = self.call_skua()
        self.exchange(connection)
        inquiry = self.key.sign(connection.inquiry(connection.their_place)).plain()
        self.assert_unanswered(inquiry, Type.RESET)
        self.skua.kill()
        self.start_skua(self.key, port=self.skua.address[1])
        connection.send(connection.message(2, "lost"))
        hint = self.port.expect(Type.RESET)
        self.assertEqual(hint, Packet(Type.RESET, connection.their_id))
        self.assert_unanswered(self.key.sign(connection.inquiry(bytes(8))).plain(), Type.RESET)
        self.port.send(inquiry)
        connection.get_reset()

    def test_hint_makes_skua_inquire_and_only_a_signed_reset_ends_it(self):
        connection = self.be_called()
        self.port.send(Packet(Type.RESET, connection.our_id).plain())
        inquiry = self.key.verify(self.port.expect(Type.PROBE, where=lambda p: p.flags & EARLY))
        self.assertEqual(inquiry, Packet(Type.PROBE, connection.our_id, connection.their_id, 0,
                                         connection.noise.binding + self.port.place, EARLY))
        reset = connection.reset()
        for wrong in (reset, self.other_key.sign(reset),
                      self.key.sign(replace(reset, body=bytes(32)))):
            self.port.send(wrong.plain())
        self.exchange(connection)
        self.port.send(self.key.sign(reset).plain())
        self.assertEqual(self.skua.event("down"), PEER_RESET)


def refusal(reason, offer):
    return Packet(Type.REFUSE, offer.connection, reason, body=bytes(offer))


class SkuaRefuses(Case):
    def test_no_signature(self):
        self.start(self.key)
        offer = Offer(features=0)
        self.port.send(Port.hello(offer).plain())
        self.assertEqual(self.port.expect(Type.REFUSE), refusal(Refusal.NOT_SIGNED, offer))

    def test_unknown_key(self):
        self.start(self.key)
        offer = Offer()
        self.port.send(self.other_key.sign(Port.hello(offer)).plain())
        self.assertEqual(self.port.expect(Type.REFUSE), refusal(Refusal.UNKNOWN_KEY, offer))

    def test_any_key_if_it_has_none(self):
        self.start()
        offer = Offer()
        self.port.send(self.key.sign(Port.hello(offer)).plain())
        self.assertEqual(self.port.expect(Type.REFUSE), refusal(Refusal.NO_KEYS, offer))

    def test_shard_that_it_lacks(self):
        self.start(self.key)
        offer = Offer(features=KEYS | SHARDS)
        self.port.send(self.key.sign(Port.hello(offer, ack=0x01_00_03)).plain())
        self.assertEqual(self.key.verify(self.port.expect(Type.REFUSE)),
                         refusal(Refusal.NO_SUCH_SHARD, offer))

    def test_bad_cookie(self):
        self.start(self.key)
        terms = self.port.get_challenge(self.key)
        self.port.confirm(self.key, terms[:56] + bytes(8))
        self.assertEqual(self.key.verify(self.port.expect(Type.REFUSE)),
                         refusal(Refusal.BAD_COOKIE, Offer.parse(terms)))

    def test_wrong_signature_silently(self):
        self.start(self.key)
        hello = self.key.sign(Port.hello(Offer()))
        self.assert_unanswered(replace(hello, number=2).plain(), Type.REFUSE)


class SkuaIsRefused(Case):
    def get_hello(self):
        self.start(self.key)
        self.skua.tell("send", self.port.address, 1, "first")
        hello = self.port.get_hello(self.key)
        return hello, Offer.parse(hello.body)

    def test_unsigned_refusal_ends_the_attempt_if_nothing_better_comes(self):
        for reason in (Refusal.UNKNOWN_KEY, Refusal.NO_KEYS):
            with self.subTest(reason):
                _, offer = self.get_hello()
                self.port.send(refusal(reason, offer).plain())
                self.assertEqual(self.skua.event("sent"), UNAUTHENTICATED)

    def test_signed_challenge_outweighs_an_unsigned_refusal(self):
        hello, offer = self.get_hello()
        with self.skua.paused():
            self.port.send(refusal(Refusal.UNKNOWN_KEY, offer).plain())
            terms = self.port.challenge(self.key, hello)
        self.take_call(terms)

    def test_unsigned_challenge_is_no_way_to_clear_text(self):
        hello, _ = self.get_hello()
        terms = hello.body[:24] + bytes(Offer(features=0)) + bytes(16)
        self.port.send(Packet(Type.CHALLENGE, number=hello.number, body=terms).plain())
        self.assertEqual(self.skua.event("sent"), UNAUTHENTICATED)
        self.assert_unanswered(b"", Type.CONFIRM)

    def test_with_no_key(self):
        self.start()
        self.skua.tell("send", self.port.address, 1, "first")
        offer = Offer.parse(self.port.expect(Type.HELLO).body)
        self.assertFalse(offer.features & KEYS)
        self.port.send(refusal(Refusal.NOT_SIGNED, offer).plain())
        self.assertEqual(self.skua.event("sent"), UNAUTHENTICATED)

    def test_too_many_peers(self):
        _, offer = self.get_hello()
        self.port.send(self.key.sign(refusal(Refusal.TOO_MANY_PEERS, offer)).plain())
        self.assertEqual(self.skua.event("sent"), TOO_MANY_PEERS)

    def test_bad_cookie_brings_a_new_offer(self):
        hello, offer = self.get_hello()
        self.port.get_confirmation(self.key, self.port.challenge(self.key, hello))
        self.port.send(self.key.sign(refusal(Refusal.BAD_COOKIE, offer)).plain())
        hello = self.port.get_hello(self.key)
        self.assertNotEqual(Offer.parse(hello.body), offer)
        self.take_call(self.port.challenge(self.key, hello))

    def test_busy_brings_the_same_confirmation(self):
        hello, offer = self.get_hello()
        terms = self.port.challenge(self.key, hello)
        first = self.port.get_confirmation(self.key, terms)
        self.port.send(self.key.sign(refusal(Refusal.BUSY, offer)).plain())
        self.assertEqual(self.port.get_confirmation(self.key, terms), first)
        self.take_call(terms)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Case.program = sys.argv.pop(1)
    unittest.main()
