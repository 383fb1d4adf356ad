#!/usr/bin/env bash
# The executable of a python_test.
set -euo pipefail

if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
  reason="needs python3, 3.10 or later, in $PATH"
  echo "skipped: $reason"
  echo "<testsuite><testcase name='$1'><skipped message='$reason'/></testcase></testsuite>" \
    >"$XML_OUTPUT_FILE"
  exit 0
fi
exec python3 -B -m tools.dev.run_unittest "$1"
