"""Skua's calls for SPDK's rpc.py: put this folder on PYTHONPATH, and give --plugin skua_rpc."""

import argparse
import json
from functools import partial
from typing import Any

Option = tuple[str, Any, str]  # Its name, its keywords for argparse, and its help.

NUMBER, FLAG, LIST = {"type": int}, {"action": "store_true"}, {"nargs": "*", "metavar": "ID"}
DEVICE: Option = ("--device", {}, "Skua's device string; udp by default")
PEER_TIMEOUT = ("--peer-timeout-ms", NUMBER, "how long a peer may be silent")

CALLS: dict[str, tuple[str, list[Option]]] = {
    "bdev_skua_create": ("Make a Skua volume a bdev", [
        ("name", {}, "of the new bdev"),
        ("target", {}, "HOST:PORT"),
        ("--volume", {}, "the target's default volume if not given"),
        DEVICE,
        ("--block-size", NUMBER, "in bytes; the volume's own by default"),
        PEER_TIMEOUT,
        ("--retry-ms", NUMBER, "how long a request goes on reconnecting after that"),
        ("--keepalive-ms", NUMBER, "how often an idle connection sends a packet")]),
    "bdev_skua_delete": ("Delete a Skua bdev", [("name", {}, "of the bdev")]),
    "skua_target_create": ("Create a Skua target, which is silent until it is started", [
        ("name", {}, "of the new target"),
        ("listen", {}, "IP:PORT"),
        DEVICE,
        ("--cpumask", {}, "the cores that serve; all reactors by default"),
        PEER_TIMEOUT]),
    "skua_target_add_volume": ("Export a bdev as a volume", [
        ("target", {}, "the target's name"),
        ("name", {}, "of the new volume"),
        ("bdev", {}, "the bdev's name"),
        ("--identity", {}, "any text that stays with the disk's contents"),
        ("--default", FLAG, "give it to initiators that name no volume"),
        ("--read-only", FLAG, "refuse writes"),
        ("--holes-are-zeros", FLAG, "the bdev's unallocated blocks read as zeros"),
        ("--read-keys", LIST, "the keys that may read"),
        ("--write-keys", LIST, "the keys that may read and write"),
        ("--wait", FLAG, "wait for a bdev that does not exist yet")]),
    "skua_target_remove_volume": ("Stop exporting a volume", [
        ("target", {}, "the target's name"),
        ("name", {}, "of the volume")]),
    "skua_target_start": ("Let a Skua target answer", [("name", {}, "of the target")]),
    "skua_target_delete": ("Delete a Skua target", [("name", {}, "of the target")]),
    "skua_target_list": ("List the Skua targets and their volumes", []),
}


def call(method: str, names: list[str], arguments: argparse.Namespace) -> None:
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    result = arguments.client.call(method, given)
    if result is not True:
        print(result if isinstance(result, str) else json.dumps(result, indent=2))


def spdk_rpc_plugin_initialize(subparsers: Any) -> None:
    for method, (purpose, options) in CALLS.items():
        parser = subparsers.add_parser(method, help=purpose)
        names = [parser.add_argument(option, help=text, **kind).dest
                 for option, kind, text in options]
        parser.set_defaults(func=partial(call, method, names))
