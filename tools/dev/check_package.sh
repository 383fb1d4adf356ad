#!/usr/bin/env bash
# Unpacks the tarball that `./dev package` made, somewhere else, and uses it as a user would.
set -euo pipefail

fail() {
  echo "check_package: $*" >&2
  exit 1
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
dist=$(dirname "${BASH_SOURCE[0]}")/../../dist
version=$("$dist/weft/bin/weft-bench" --version)
mkdir "$work/moved here"
tar -xzf "$dist/weft-${version##* }-linux-x86_64.tar.gz" -C "$work/moved here"
cd "$work"
weft="$work/moved here/weft"

(($(du -sm "$weft" | cut -f1) < 60)) || fail "the package takes 60 MB or more"

c_library='/(ld-linux[^/]*|lib(c|dl|m|pthread|resolv|rt|util))\.so'
for file in "$weft"/bin/* "$weft"/lib/*.so; do
  if env -i "$(type -P ldd)" "$file" | grep '=>' | grep -vF "=> $weft/" | grep -vE "$c_library"; then
    fail "$file needs those libraries from outside the package"
  fi
done

mkdir site
cp "$weft/lib/weft/libfabric.so.1" site
[[ $(LD_LIBRARY_PATH=$work/site ldd "$weft/lib/libweft.so") == *"$work/site/libfabric.so.1"* ]] ||
  fail "a libfabric on LD_LIBRARY_PATH does not take precedence"

cat >hello.cc <<'END'
#include <iostream>
#include <stdexcept>

#include "weft.h"

int main() try {
  weft_comm* comm = nullptr;
  int sum = 1;
  if (weft_comm_create(nullptr, &comm) != WEFT_OK ||
      weft_allreduce(comm, &sum, &sum, 1, WEFT_INT32, WEFT_SUM) != WEFT_OK) {
    throw std::runtime_error(weft_last_error());
  }
  return weft_comm_destroy(comm) == WEFT_OK && sum == 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 3;
}
END
flags=(-I "$weft/include" -L "$weft/lib" "-Wl,-rpath,$weft/lib" -lweft)
gcc -std=c99 "$weft/share/weft/examples/train.c" "${flags[@]}" -lm -o train
g++ hello.cc "${flags[@]}" -o hello

run() {
  env -i WEFT_LANES=fabric "$weft/bin/weftctl" run -n 2 -- "$@" >log 2>&1 ||
    fail "$1 failed: $(cat log)"
}
run "$weft/bin/weft-bench" --sizes 8,1M
run ./train
run ./hello
status=0
env -i ./hello 2>log || status=$?
((status == 3)) || fail "a C++ program could not catch its own exception: $(cat log)"
echo "check_package: the package works"
