"""The wheel as a file, what pip makes of it, and the module that it holds."""

import os
import re
import subprocess
import tarfile
import unittest
import zipfile
from pathlib import Path

from tools.release import pythons
from tools.release.pythons import NEWEST, OLDEST, installed, python, wheel
from tools.release.tarball import output, scratch

_LOOPBACK = {"WEFT_IFNAME": "lo", "WEFT_LANES": "fabric"}
_SUM = """
import array, weft
with weft.Communicator() as comm:
    comm.allreduce(total := array.array("i", [1]))
assert total[0] == 2
"""
# Their libraries go in the global scope, where they would serve any library that shared a name.
_NEIGHBOURS = """
import ctypes, glob, sys
for name in ["stdc++", "z", "crypto", "protobuf", "grpc++"]:
    ctypes.CDLL(glob.glob(f"{sys.prefix}/lib/lib{name}.so.*")[0], ctypes.RTLD_GLOBAL)
import grpc, concurrent.futures, os
echo = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", echo)])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
    assert channel.unary_unary("/Test/Echo")(b"hello") == b"hello"
server.stop(0).wait()
"""
_LOAD_ALL = """
import ctypes, weft
ctypes.CDLL(weft.nccl_env()["NCCL_NET_PLUGIN"], ctypes.RTLD_GLOBAL)
ctypes.CDLL(weft.__path__[0] + "/native/lib/libweft.so", ctypes.RTLD_GLOBAL)
"""


def _virtual_environment(source):
    """With no package but the one that pip makes of `source`."""
    folder = scratch() / "an environment"
    output(python(OLDEST), "-m", "venv", "--without-pip", folder)
    pip = [python(OLDEST), "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-index", "--no-deps", source], check=True, cwd="/")
    return folder / "bin"


class WheelTest(unittest.TestCase):
    def works_in(self, programs):
        env = {"PATH": str(programs), **_LOOPBACK}
        run = ["weftctl", "run", "-n", "2", "--"]
        output(*run, "python", "-c", _SUM, env=env, cwd="/")
        report = output(*run, "weft-bench", "--sizes=1M", "-n2", env=env, cwd="/")
        self.assertRegex(report, r"1048576 .* 0\n")
        self.assertIn(wheel().name.split("-")[1], output("weftd", "--version", env=env))
        plugin = output(
            "python", "-c", "import weft; print(weft.nccl_env()['NCCL_NET_PLUGIN'])", env=env
        )
        self.assertRegex(
            output("weftctl", "doctor", env=env), f"ok +plugin +{re.escape(plugin.strip())} loads"
        )

    def test_it_works_with_nothing_else_installed(self):
        self.works_in(_virtual_environment(wheel()))

    @unittest.skipUnless(os.environ.get("SLOW_CHECKS"), "takes minutes: set SLOW_CHECKS=1")
    def test_pip_builds_it_from_a_clone(self):
        programs = _virtual_environment(f"git+{Path.cwd().as_uri()}")
        self.works_in(programs)
        (site,) = programs.parent.glob("lib/python3.*/site-packages")
        with zipfile.ZipFile(wheel()) as archive:
            self.assertEqual([n for n in archive.namelist() if not (site / n).exists()], [])

    def test_its_sources_make_an_archive(self):
        if not Path(".git").exists():
            self.skipTest("needs a git checkout")
        folder = scratch()
        call = f"from tools.wheel import backend; print(backend.build_sdist({str(folder)!r}))"
        name = output(python(OLDEST), "-c", call).strip()
        with tarfile.open(folder / name) as archive:
            members = {member.partition("/")[2] for member in archive.getnames()}
        self.assertLessEqual({"PKG-INFO", "pyproject.toml", "dev", "api/c/weft.h"}, members)

    def test_a_communicator_may_outlive_the_module(self):
        """Python clears modules in the reverse order of their imports."""
        script = "import os, weft; os.kept = weft._handle, weft.Communicator(0, 1)"
        own = installed(OLDEST)
        env = {**own.env, **_LOOPBACK, "WEFT_LOG": "error"}
        done = subprocess.run([own.python, "-c", script], env=env, capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_its_tag_is_true(self):
        report = output(python(OLDEST), "-m", "auditwheel", "show", wheel())
        needed = re.search(
            r'consistent with .*? "manylinux_2_(\d+)_x86_64"', " ".join(report.split())
        )
        self.assertTrue(needed and int(needed[1]) <= 28, report)
        self.assertTrue(wheel().name.endswith("-py3-none-manylinux_2_28_x86_64.whl"))

    def test_it_lives_beside_other_copies_of_its_libraries(self):
        """The loader's own log says that no symbol is bound across the wheel's edge."""
        own = installed(OLDEST)
        for script in (_NEIGHBOURS + _LOAD_ALL + _SUM, _LOAD_ALL + _SUM + _NEIGHBOURS):
            log = scratch() / "bindings"
            ranks = ["env", "LD_DEBUG=bindings", f"LD_DEBUG_OUTPUT={log}", own.python, "-c", script]
            env = {**os.environ, **own.env, **_LOOPBACK}
            output(own.site / "bin/weftctl", "run", "-n", "2", "--", *ranks, env=env)
            text = "".join(path.read_text(errors="replace") for path in log.parent.iterdir())
            bindings = re.findall(
                r"binding file (\S+) \[0\] to (\S+) \[0\]: \w+ symbol `(.*?)'", text
            )
            self.assertTrue(any(user.endswith("/libweft.so") for user, _, _ in bindings))
            glibc = r"/(python[\d.]*|ld-linux.*|lib(c|dl|m|pthread|rt)\.so\.\d)$"
            crossing = {
                (user, owner, symbol)
                for user, owner, symbol in bindings
                if user.startswith(str(own.site)) != owner.startswith(str(own.site))
                and not re.search(glibc, owner)
            }
            self.assertEqual(sorted(crossing)[:10], [])


@pythons.with_cases("arrays")
class ModuleOnOldestPythonTest(pythons.CasesTest):
    environment = OLDEST


class ModuleOnNewestPythonTest(ModuleOnOldestPythonTest):
    environment = NEWEST
