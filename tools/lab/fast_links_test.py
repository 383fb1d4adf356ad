"""Runs tiny rows of the fast-links suite, in the lab and through a stand-in for ssh."""

import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tools.e2e.fixture import skip_without_hosts
from tools.lab.fast_libweft import bare_sockets
from tools.lab.network import Network
from tools.lab.process import eventually
from tools.lab.remote import RemoteHost

# As under sshd, the command gets a new session and environment, and outlives a killed client.
SSH = """
case $1 in
{cases}
*) echo "no such host" >&2; exit 255 ;;
esac
exec setsid --fork --wait env -i PATH="$PATH" $enter sh -c "$2"
"""


def run_suite(*flags):
    command = [sys.executable, "-B", "-m", "tools.lab", "fast-links", "--package=.", "--no-peers"]
    done = subprocess.run([*command, "--size=2M", *flags], capture_output=True, text=True)
    lines = [line.split("|")[1:-1] for line in done.stdout.splitlines() if line.startswith("|")]
    table = [[cell.strip() for cell in line] for line in lines]
    return done, {row[0]: dict(zip(table[0], row, strict=True)) for row in table[2:]}


class FastLinksTest(unittest.TestCase):
    def setUp(self):
        skip_without_hosts()

    def make_hosts(self, count):
        network = Network()
        self.addCleanup(network.close)
        return [network.add_host("1G") for _ in range(count)]

    def make_ssh(self, hosts):
        """It knows them as h0, h1 and so on."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        cases = (f"h{i}) enter='{' '.join(host.enter())}' ;;" for i, host in enumerate(hosts))
        script = Path(folder.name) / "ssh"
        script.write_text(SSH.format(cases="\n".join(cases)))
        return ["sh", str(script)]

    def test_chosen_rows_run_in_the_lab(self):
        done, rows = run_suite("--rows=libweft 25G 2+0,512 KiB", "--compress")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(list(rows), ["libweft 25G 2+0", "CollNet 10G 4+4 512 KiB calls"])
        for row in rows.values():
            self.assertGreater(float(row["Weft"]), 0)
            self.assertGreater(float(row["predicted"]), 0)
            self.assertGreater(float(row["lossless"]), 0)

    def test_an_unknown_row_is_refused(self):
        done, _ = run_suite("--rows=libwfet")
        self.assertEqual(done.returncode, 1)
        self.assertIn("libweft 10G 4+0", done.stderr)

    def test_each_shape_that_fits_runs_once_on_given_hosts(self):
        hosts = self.make_hosts(2)
        ssh = self.make_ssh(hosts)
        flags = [f"--ssh={shlex.join(ssh)}", f"--scratch={Path(ssh[1]).parent}"]
        done, rows = run_suite("--rows=libweft", "--hosts=h0,h1", "--link=1G", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(len(rows), 3)
        self.assertEqual(rows["libweft 1G 4+4"]["notes"], "skipped: needs 8 hosts")
        self.assertGreater(float(rows["libweft 1G 2+0"]["Weft"]), 0)
        self.assertGreater(hosts[1].link_bytes()[0], 2 << 20)
        eventually(lambda: not any(host.pids() for host in hosts), "the end of all processes")

    def test_a_remote_process_dies_with_its_connection(self):
        (host,) = self.make_hosts(1)
        ssh = self.make_ssh([host])
        remote = RemoteHost(ssh, "h0", Path(ssh[1]).parent)
        self.addCleanup(remote.close)
        self.assertEqual((remote.interface, remote.address), (host.interface, host.address))
        command = ["sh", "-c", 'echo "$WORDS"; sleep 600; :']
        process = remote.start(command, {"WORDS": "it's $two"}, stdout=subprocess.PIPE)
        self.assertEqual(process.stdout.readline(), "it's $two\n")
        remote.close()
        eventually(lambda: not host.pids(), "the end of the process")

    def test_bare_sockets_sum_sizes_that_divide_unevenly(self):
        hosts, program = self.make_hosts(5), Path("tools/lab/bare_sockets").absolute()
        for count, size in [(3, 4_000_004), (5, 4_000_004), (5, 4)]:
            floor = bare_sockets(program, hosts[:count], ranks=3, threads=2, size=size, rounds=2)
            self.assertGreater(floor.cpu_seconds, 0)
