#!/usr/bin/env bash
# What the built plugin exports, what it pulls into a trainer's process, and whether it loads there.
set -euo pipefail

plugin=$1 load=$2 readelf=$3

fail() {
  echo "FAIL: $*"
  exit 1
}

exports=$("$readelf" --dyn-syms --wide "$plugin" |
  awk '$1 ~ /^[0-9]+:$/ && $5 != "LOCAL" && $7 != "UND" { print $8 }' | LC_ALL=C sort | xargs)
expected=$(echo ncclCollNetPlugin_v{10,11,12} ncclNetPlugin_v{10,11,12} ncclProfiler_v{3,4,5,6} \
  ncclTunerPlugin_v{4,5,6} weft_nccl_step)
[[ $exports == "$expected" ]] || fail "it exports $exports"

libraries=$(ldd "$plugin")
if grep -E 'lib(grpc|gpr|proto|prometheus|cuda|absl_flags|absl_log_globals)' <<<"$libraries"; then
  fail "it links the libraries above"
fi

"$load" "$plugin" || fail "it does not load by itself"

# The first libstdc++ that a process loads is the one that the plugin gets.
system=$(PATH=$PATH:/sbin ldconfig -p | awk '$1 == "libstdc++.so.6" && /x86-64/ { print $NF }')
if [[ -z $system ]]; then
  echo "SKIPPED in part: this system has no libstdc++ of its own to load first"
else
  "$load" "${system%%$'\n'*}" "$plugin" || fail "it does not load after $system"
fi
