"""The tarball, and what `./dev install` leaves."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from tools.dev import workspace
from tools.e2e.fixture import DeploymentTest
from tools.release import container
from tools.release.tarball import minimal_root, output, package, scratch, tool, unpack

_C_LIBRARY = r"/(ld-linux[^/]*|lib(c|dl|m|pthread|resolv|rt|util))\.so"
_HELLO = """
#include <iostream>
#include <stdexcept>
#include "weft.h"
int main() try {
  weft_comm* comm = nullptr;
  int sum = 1;
  if (weft_comm_create(nullptr, &comm) || weft_allreduce(comm, &sum, &sum, 1, WEFT_INT32, WEFT_SUM))
    throw std::runtime_error(weft_last_error());
  return weft_comm_destroy(comm) == WEFT_OK && sum == 2 ? 0 : 1;
} catch (const std::exception&) {
  return 3;
}
"""
_CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(user C CXX)
find_package(weft 0.1 REQUIRED)
add_executable(train train.c)
add_executable(hello hello.cc)
target_link_libraries(train weft::weft m)
target_link_libraries(hello weft::weft)
"""
_BENCH = ["weftctl", "run", "-n", "4", "--", "weft-bench", "--sizes=8,1M", "-n2"]
_NO_WRONG_VALUES = r"1048576 .* 0\n"
_slow = unittest.skipUnless(os.environ.get("SLOW_CHECKS"), "takes minutes: set SLOW_CHECKS=1")


def binaries(weft):
    return [*weft.glob("bin/*"), *weft.glob("lib/*.so")]


def _libfabric_2():
    return workspace.env_prefix("fabric2") / "lib/libfabric.so.1"


def _poisoned(name, functions):
    """A library of another release: it lacks most of what Weft's needs, and aborts if called."""
    folder = scratch()
    source = "".join(f"void {f}(void) {{ __builtin_abort(); }}\n" for f in functions)
    (folder / "other.c").write_text(source)
    (folder / "versions").write_text("OTHER_1.0 { global: none; };")
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{name}", "-Wl,--version-script,versions"]
    output("gcc", *flags, "other.c", "-o", name, cwd=folder)
    return folder / name


class PackageTest(DeploymentTest):
    def test_it_is_small_and_needs_only_glibc_2_28(self):
        weft = unpack(scratch() / "moved here")
        self.assertLess(int(output("du", "-sm", weft).split()[0]), 60)
        for file in binaries(weft):
            for path in re.findall(r"=> (.*?)(?: \(0x.*)?\n", output("ldd", file)):
                self.assertRegex(path, f"^{weft}/|{_C_LIBRARY}", file)
        for file in [*binaries(weft), *weft.glob("lib/weft/*")]:
            versions = re.findall(rb"\0GLIBC_2\.(\d+)", file.read_bytes())
            self.assertLessEqual(max(map(int, versions), default=0), 28, file)

    def test_it_credits_what_it_bundles(self):
        folders = {path.name: path for path in package().glob("share/weft/licences/*")}
        for name in ["libfabric", "libgrpc", "libabseil", "openssl", "cli11", "libhwy"]:
            (folder,) = [path for key, path in folders.items() if key.startswith(f"{name}-")]
            self.assertTrue((folder / "SPDX").read_text().strip(), name)

    def test_bash_completes_verbs_and_flags(self):
        script = package() / "share/bash-completion/completions/weftctl"
        for typed, expected in [("wh", "why"), ("why --prev", "--previous")]:
            line = (
                f"source {script}; COMP_WORDS=(weftctl {typed}); COMP_CWORD={len(typed.split())};"
                f'_weft {package()}/bin/weftctl {typed.split()[-1]}; echo "${{COMPREPLY[*]}}"'
            )
            self.assertEqual(output("bash", "-c", line).strip(), expected)

    def sources(self):
        folder = scratch()
        shutil.copy(package() / "share/weft/examples/train.c", folder)
        (folder / "hello.cc").write_text(_HELLO)
        (folder / "CMakeLists.txt").write_text(_CMAKE)
        return folder

    def run_programs(self, folder):
        env = {"WEFT_LANES": "fabric", "WEFT_IFNAME": "lo"}
        for program in ["train", "hello"]:
            output(package() / "bin/weftctl", "run", "-n", "2", "--", folder / program, env=env)
        # With no job to join it throws, and must be able to catch that.
        self.assertEqual(subprocess.run([folder / "hello"], env={}).returncode, 3)

    def test_programs_build_by_pkg_config(self):
        folder = self.sources()
        env = {**os.environ, "PKG_CONFIG_PATH": f"{package()}/lib/pkgconfig"}
        flags = output(tool("pkg-config"), "--cflags", "--libs", "weft", env=env).split()
        output("gcc", "-std=c99", "train.c", *flags, "-lm", "-o", "train", cwd=folder)
        output("g++", "hello.cc", *flags, "-o", "hello", cwd=folder)
        self.run_programs(folder)

    def test_programs_build_by_cmake(self):
        folder = self.sources()
        settings = [f"-DCMAKE_PREFIX_PATH={package()}", f"-DCMAKE_MAKE_PROGRAM={tool('make')}"]
        output(tool("cmake"), "-S", folder, "-B", folder, *settings)
        output(tool("cmake"), "--build", folder)
        self.run_programs(folder)

    def run_in(self, root):
        site = self.deploy(lab=True, built=workspace.bazel_bin())
        temporary = scratch()
        temporary.chmod(0o777)
        mounts = [container.Mount(temporary, "/tmp", read_only=False)]
        done = site.run(container.command(root, 1000, _BENCH, {}, mounts))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, _NO_WRONG_VALUES)

    def test_it_runs_in_a_minimal_root(self):
        root = minimal_root()
        unpack(root / "opt")
        self.run_in(root)

    @_slow
    def test_an_install_outlives_its_clone(self):
        root, clone = minimal_root(), scratch() / "clone"
        output("git", "clone", "--quiet", Path.cwd().as_uri(), clone)
        output("./dev", "install", root / "opt/weft", cwd=clone)
        output("./dev", "bazel", "clean", "--expunge", cwd=clone)
        shutil.rmtree(clone)
        self.run_in(root)

    def conforms(self, libfabric, version):
        """Runs the conformance suite with the packaged files in the places of Bazel's."""
        programs = ["//transport/port:port_test", "//api/nccl:plugin_test"]
        workspace.bazel("build", "--show_result=0", "//tools/e2e:conformance_test", *programs)
        tree = scratch() / "tree"
        runfiles = workspace.bazel_bin() / "tools/e2e/conformance_test.runfiles"
        (built,) = [path for path in runfiles.iterdir() if (path / "tools").is_dir()]
        shutil.copytree(built, tree, symlinks=True)
        for file in binaries(package()):
            for place in list(tree.rglob(file.name)):
                if place.is_symlink():
                    place.unlink()
                    place.symlink_to(file)
                    if file.suffix == ".so":  # Its run path starts from the link.
                        place.with_name("weft").symlink_to(file.with_name("weft"))
        # Preloaded, since the test programs' run path comes before LD_LIBRARY_PATH.
        env = {**os.environ, "LD_PRELOAD": str(libfabric)}
        self.assertIn(
            f"libfabric {version}",
            output(package() / "bin/weftctl", "doctor", "--json", env=env | {"WEFT_IFNAME": "lo"}),
        )
        suite = ["python3", "-B", "-m", "unittest", "tools.e2e.conformance_test"]
        output(*suite, cwd=tree, env=env)

    @_slow
    def test_it_conforms_on_its_own_libfabric(self):
        self.conforms("", "1.22")

    def test_it_conforms_on_libfabric_2(self):
        self.conforms(_libfabric_2(), "2.6")

    def fabric(self, **variables):
        env = {"PATH": os.environ["PATH"], "WEFT_IFNAME": "lo", **variables}
        return output(package() / "bin/weftctl", "doctor", env=env)

    def test_a_sites_libfabric_takes_precedence_unless_it_is_too_old(self):
        packaged = r"libfabric 1\.22.*libfabric is \S*/libweft-fabric.so.1"
        self.assertRegex(self.fabric(), packaged)
        site = scratch()
        (site / "libfabric.so.1").symlink_to(_libfabric_2())
        for library in _libfabric_2().parent.glob("lib[eirn]*.so.*"):
            (site / library.name).symlink_to(library)
        self.assertRegex(
            self.fabric(LD_LIBRARY_PATH=f"/none:{site}"), f"libfabric 2\\.6.*is {site}/"
        )
        old = _poisoned("libfabric.so.1", ["fi_getinfo"])
        self.assertRegex(
            self.fabric(LD_LIBRARY_PATH=str(old.parent)), f"{packaged}.*{old} is older"
        )
        self.assertRegex(self.fabric(LD_PRELOAD=str(old), LD_LIBRARY_PATH=str(site)), packaged)

    def test_it_neither_uses_nor_displaces_the_processs_rdma_libraries(self):
        plugin = str(package() / "lib/libnccl-net-weft.so")
        self.assertNotRegex(output("ldd", plugin), r"\blib(fabric|ibverbs|efa|rdmacm|nl-)")
        others = [
            _poisoned("libibverbs.so.1", ["ibv_get_device_list", "ibv_fork_init"]),
            _poisoned("libfabric.so.1", ["fi_getinfo", "fi_param_get", "fi_log_enabled"]),
        ]
        for preloaded in [*others, _libfabric_2()]:
            env = {"LD_PRELOAD": str(preloaded), "WEFT_IFNAME": "lo", "WEFT_LANES": "fabric"}
            self.assertRegex(self.fabric(**env), f"ok +plugin +{plugin} loads")
            env["PATH"] = f"{package()}/bin"
            self.assertRegex(
                output(package() / "bin/weftctl", *_BENCH[1:], env=env), _NO_WRONG_VALUES
            )
