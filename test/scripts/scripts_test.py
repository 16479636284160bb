#!/usr/bin/env python3
"""The checks that CI relies on can fail: the layer check and the tally of test results."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LIB = Path(__file__).resolve().parents[2] / "scripts" / "lib"
sys.path.insert(0, str(LIB))
from tally import Tally  # noqa: E402

HEADERS = ["lib/base/bytes.h", "lib/packet/port.h", "lib/include/skua/worker.h",
           "lib/include/skua/types.h", "lib/include/skua/dpdk.h", "drivers/udp/udp.h",
           "lib/os/address.h", "lib/fabric/object.h", "lib/fabric/info/info.h",
           "lib/fabric/endpoint/endpoint.h", "lib/fabric/fabric_ops.h"]


def finding(source, tree):
    """What the check says of `source`, among files that each include one thing or nothing."""
    with tempfile.TemporaryDirectory() as root:
        for name, include in tree.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(f"#include {include}\n" if include else "")
        done = subprocess.run([sys.executable, LIB / "layers.py", source], cwd=root,
                              capture_output=True, text=True)
        assert done.returncode == 0 or done.stderr.startswith(f"{source}:1: "), done.stderr
        return done.stderr.removeprefix(f"{source}:1: ").strip()


def allowed(source, include):
    return not finding(source, dict.fromkeys(HEADERS) | {source: include})


class LayerTest(unittest.TestCase):
    def test_a_layer_sees_only_those_before_it(self):
        self.assertTrue(allowed("lib/cm/a.cc", '"packet/port.h"'))
        self.assertFalse(allowed("lib/wire/a.cc", '"packet/port.h"'))
        self.assertFalse(allowed("lib/wire/a.cc", '"../packet/port.h"'))
        self.assertFalse(allowed("lib/cm/a.cc", "<skua/worker.h>"))

    def test_a_public_header_is_as_high_as_the_folder_that_it_speaks_for(self):
        self.assertTrue(allowed("lib/wire/a.cc", "<skua/types.h>"))
        self.assertFalse(allowed("lib/include/skua/log.h", "<skua/worker.h>"))
        self.assertTrue(allowed("drivers/dpdk/a.cc", "<skua/dpdk.h>"))
        self.assertFalse(allowed("drivers/udp/a.cc", "<skua/dpdk.h>"))

    def test_a_subfolder_sees_only_those_before_it(self):
        self.assertTrue(allowed("lib/fabric/endpoint/a.cc", '"fabric/info/info.h"'))
        self.assertTrue(allowed("lib/fabric/info/a.cc", '"fabric/info/info.h"'))
        self.assertFalse(allowed("lib/fabric/info/a.cc", '"fabric/endpoint/endpoint.h"'))

    def test_files_at_a_folders_top_are_below_or_above_its_subfolders(self):
        self.assertTrue(allowed("lib/fabric/info/a.cc", '"fabric/object.h"'))
        self.assertFalse(allowed("lib/fabric/errors.cc", '"fabric/info/info.h"'))
        self.assertTrue(allowed("lib/fabric/entry.cc", '"fabric/info/info.h"'))
        self.assertFalse(allowed("lib/fabric/info/a.cc", '"fabric/fabric_ops.h"'))

    def test_a_file_that_the_table_does_not_know_is_refused(self):
        for name in ["new/a.cc", "base/new/a.cc", "fabric/new/a.cc", "fabric/info/new/a.cc",
                     "fabric/new.cc", "include/skua/new.h"]:
            self.assertIn("no place", finding(f"lib/{name}", {f"lib/{name}": None}))

    def test_a_cycle_is_named_even_if_it_passes_through_source_files(self):
        chain = {"lib/os/a.h": None, "lib/os/a.cc": '"os/b.h"', "lib/os/b.h": '"os/c.h"',
                 "lib/os/c.h": None, "lib/os/c.cc": '"os/c.h"'}
        self.assertEqual(finding("lib/os/a.cc", chain), "")
        self.assertEqual(finding("lib/os/a.cc", chain | {"lib/os/c.cc": '"os/a.h"'}),
                         "a cycle: lib/os/a -> lib/os/b -> lib/os/c -> lib/os/a")

    def test_only_the_driver_table_sees_drivers(self):
        self.assertTrue(allowed("lib/worker/driver_table.cc", '"udp/udp.h"'))
        self.assertFalse(allowed("lib/worker/core.cc", '"udp/udp.h"'))

    def test_drivers_see_neither_the_protocol_nor_each_other(self):
        self.assertTrue(allowed("drivers/sim/a.cc", '"base/bytes.h"'))
        self.assertFalse(allowed("drivers/sim/a.cc", '"packet/port.h"'))
        self.assertFalse(allowed("drivers/sim/a.cc", '"udp/udp.h"'))

    def test_programs_and_public_headers_see_only_public_headers(self):
        self.assertTrue(allowed("apps/perf/a.cc", "<skua/worker.h>"))
        self.assertFalse(allowed("apps/perf/a.cc", '"base/bytes.h"'))
        self.assertFalse(allowed("lib/include/skua/launcher.h", '"base/bytes.h"'))

    def test_outside_libraries_stay_in_their_folders(self):
        self.assertTrue(allowed("drivers/dpdk/a.cc", "<rte_mbuf.h>"))
        self.assertFalse(allowed("lib/worker/a.cc", "<rte_mbuf.h>"))
        self.assertFalse(allowed("lib/packet/a.cc", "<thread>"))
        self.assertTrue(allowed("drivers/udp/a.cc", '"os/address.h"'))
        self.assertFalse(allowed("lib/packet/a.cc", '"os/address.h"'))


PASSING = "[ RUN      ] A.B\n[       OK ] A.B (0 ms)\n"


def summary(result, output):
    tally = Tally()
    tally.add_program("program", result, output)
    return tally.summary()


class TallyTest(unittest.TestCase):
    def test_a_skip_is_listed_with_its_reason_and_is_no_pass(self):
        skipping = "[ RUN      ] A.C\na.cc:1: Skipped\nneeds root\n[  SKIPPED ] A.C (0 ms)\n"
        self.assertEqual(summary("OK", PASSING + skipping),
                         "Skipped: program: A.C: needs root\n1 passed, 0 failed, 1 skipped")
        self.assertEqual(summary("SKIP", "SKIP: no fio\n"),
                         "Skipped: program: no fio\n0 passed, 0 failed, 1 skipped")

    def test_a_failed_case_counts_once(self):
        failing = "[ RUN      ] A.C\n[  FAILED  ] A.C (0 ms)\n[  FAILED  ] A.C\n"
        self.assertEqual(summary("FAIL", PASSING + failing),
                         "Failed: program: A.C\n1 passed, 1 failed")

    def test_a_crash_after_passing_cases_is_a_failure(self):
        self.assertEqual(summary("FAIL", PASSING), "Failed: program\n1 passed, 1 failed")

    def test_a_failure_is_listed_with_its_first_complaint(self):
        self.assertEqual(summary("FAIL", "started\na.cc:1: Failure\n0 vs 1\nmore\n"),
                         "Failed: program\n    a.cc:1: Failure\n    0 vs 1\n0 passed, 1 failed")

    def test_a_missing_log_is_a_failure(self):
        tally = Tally()
        tally.add_log(LIB / "absent.json")
        self.assertEqual(len(tally.failed), 1)


if __name__ == "__main__":
    unittest.main(verbosity=2)
