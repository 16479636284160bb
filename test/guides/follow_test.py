#!/usr/bin/env python3
"""A guide that has gone wrong fails its test, and one whose figures vary does not."""

import contextlib
import io
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

sys.dont_write_bytecode = True
import follow  # noqa: E402


def verdict(block, comment="", patience_s=60):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        page = Path(folder, "page.md")
        page.write_text(f"{comment}\n```console\n{block}\n```\n")
        try:
            with mock.patch.object(follow, "PATIENCE_S", patience_s):
                follow.follow([page])
        except SystemExit as failure:
            return str(failure)
    return "passed"


class FollowTest(unittest.TestCase):
    def test_figures_and_their_units_may_differ(self):
        self.assertIsNone(follow.first_missing(["p50  3.1 us, 900 IOPS ..."],
                                               "other\np50 12 ms, 1.2 k IOPS in all"))

    def test_words_their_order_and_a_lone_number_may_not(self):
        self.assertEqual(follow.first_missing(["3 lost"], "3 found"), "3 lost")
        self.assertEqual(follow.first_missing(["a", "b"], "b\na"), "b")
        self.assertEqual(follow.first_missing(["3"], "1"), "3")

    def test_output_that_never_comes_fails(self):
        self.assertIn("FAIL", verdict("$ echo this\nthat", patience_s=0.2))

    def test_a_command_may_fail_only_if_its_status_is_shown(self):
        self.assertIn("the exit status was 1", verdict("$ false"))
        self.assertEqual(verdict("$ false\n$ echo $?\n1"), "passed")
        self.assertEqual(verdict("$ false", "<!-- not run: it fails -->"), "passed")

    def test_a_job_that_is_left_running_fails(self):
        self.assertIn("did not end", verdict("$ sleep 100 &", patience_s=0.2))


if __name__ == "__main__":
    unittest.main(verbosity=2)
