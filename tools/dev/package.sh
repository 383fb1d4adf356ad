# shellcheck shell=bash
# Makes the relocatable package. Sourced by `dev`, after env.sh.
#
# Everything that Weft needs, but for the C library, goes in lib/weft, where no other program will
# pick it up. transport/discovery/libfabric.cc chooses between its libfabric and a site's.

PACKAGE=$WEFT_ROOT/dist/weft

# Bazel's file, then the folder that it goes in.
PACKAGE_FILES=(
  //tools/weftd:weftd bin
  //tools/weftctl:weftctl bin
  //tools/bench:weft-bench bin
  //api/c:libweft.so lib
  //api/nccl:libnccl-net-weft.so lib
)

# The conda packages that are compiled into Weft's own files.
COMPILED_IN=(cli11 cpp-httplib libhwy cuda-cudart-static)

# Credits the conda package whose record is $1.
add_licence() {
  local folder source
  folder=$PACKAGE/share/weft/licences/$(basename "$1" .json)
  [[ ! -e $folder ]] || return 0
  mkdir -p "$folder"
  sed -n 's/^ *"license": "\(.*\)",$/\1/p' "$1" >"$folder/SPDX"
  source=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$1")
  if [[ -d $source/info/licenses ]]; then cp -RL "$source/info/licenses/." "$folder"; fi
}

# Everything in the package that is not compiled.
add_files() {
  local share=$PACKAGE/share own=$WEFT_ROOT/tools/dev/share version name
  version=$("$PACKAGE/bin/weft-bench" --version)
  put() { install -D -m 644 "$@"; }
  put -t "$PACKAGE/include" "$WEFT_ROOT/api/c/weft.h"
  put -t "$PACKAGE/lib/pkgconfig" "$own/weft.pc"
  put -t "$PACKAGE/lib/cmake/weft" "$own"/*.cmake
  sed -i "s/@VERSION@/${version##* }/" "$PACKAGE"/lib/{pkgconfig,cmake/weft}/*
  for name in weftctl weftd; do put "$own/completion.sh" "$share/bash-completion/completions/$name"; done
  put "$own/completion.zsh" "$share/zsh/site-functions/_weft"
  put -t "$share/weft" "$WEFT_ROOT/LICENSE"
  put -t "$share/weft/docs" "$WEFT_ROOT"/docs/*
  put -t "$share/weft/proto/control/proto" "$WEFT_ROOT"/control/proto/*.proto
  cp -RL "$WEFT_ROOT"/tools/deploy/{chart,components,examples,slurm,systemd} "$share/weft"
  put -t "$share/weft/examples" "$WEFT_ROOT/tools/examples/train.c"
  for name in "${COMPILED_IN[@]}"; do add_licence "$TOOLCHAIN/conda-meta/$name"-[0-9]*.json; done
}

# Copies into lib/weft each library of the environment that $1 needs, and those that they need.
bundle_libraries() {
  local name prefix
  for name in $(patchelf --print-needed "$1"); do
    prefix=$SHIPPED
    [[ -e $prefix/lib/$name && $name == libxml2* ]] || prefix=$TOOLCHAIN
    [[ -e $prefix/lib/$name && ! -e $PACKAGE/lib/weft/$name ]] || continue
    install -m 755 "$prefix/lib/$name" "$PACKAGE/lib/weft/$name"
    add_licence "$(grep -lF "\"lib/$name\"" "$prefix"/conda-meta/*.json | head -n 1)"
    bundle_libraries "$PACKAGE/lib/weft/$name"
  done
}

# Lets the libraries run on GCC 12's libstdc++. See cxx_compat.c.
relax_libstdcxx() {
  local version=CXXABI_1.3.15 compat=libweft-cxx-compat.so file
  # The loader wants every version that a library asks of libstdc++ from its stand-in.
  {
    echo "$version { global: __cxa_call_terminate; local: *; };"
    "$BINUTILS-objdump" -p "$PACKAGE/lib/weft/libstdc++.so.6" |
      awk -v skip=$version '$1 ~ /^[0-9]+$/ && $2 == "0x00" && $4 != skip { print $4, "{};" }'
  } >"$PACKAGE/versions"
  "$BINUTILS-gcc" -shared -fPIC -s "$WEFT_ROOT/tools/dev/cxx_compat.c" -lstdc++ \
    -Wl,-soname,$compat -Wl,--version-script,"$PACKAGE/versions" -o "$PACKAGE/lib/weft/$compat"
  rm "$PACKAGE/versions"
  for file in "$PACKAGE"/lib/weft/*; do
    if [[ $("$BINUTILS-objdump" -p "$file") == *"Version References:"*"$version"* ]]; then
      patchelf --replace-needed libstdc++.so.6 $compat "$file"
    fi
  done
}

# The loader goes by names, so these would displace a site's copies for NCCL and MPI, or be displaced
# by those of another release. Under names of their own, with symbols to match, neither can happen.
isolate_fabric() {
  local private=(libfabric.so.1 libibverbs.so.1 libefa.so.1 librdmacm.so.1 libnl-3.so.200 libnl-route-3.so.200)
  local folder=$PACKAGE/lib/weft name file
  "$BINUTILS-nm" --dynamic --defined-only --without-symbol-versions "${private[@]/#/$folder/}" |
    awk 'NF == 3 && $2 != "A" && $3 !~ /^_(_bss_start|edata|end|init|fini)$/ { print $3, "weft_" $3 }' |
    sort -u >"$PACKAGE/symbols"
  for name in "${private[@]}"; do
    patchelf --rename-dynamic-symbols "$PACKAGE/symbols" "$folder/$name"
    patchelf --set-soname "libweft-${name#lib}" "$folder/$name"
    mv "$folder/$name" "$folder/libweft-${name#lib}"
  done
  rm "$PACKAGE/symbols"
  for file in "$PACKAGE"/{bin/*,lib/*.so,lib/weft/libweft-*}; do
    for name in $(patchelf --print-needed "$file"); do
      [[ " ${private[*]} " != *" $name "* ]] || patchelf --replace-needed "$name" "libweft-${name#lib}" "$file"
    done
  done
}

patchelf() { "$TOOLCHAIN/bin/patchelf" "$@"; }

# Fills $PACKAGE.
stage_package() {
  TOOLCHAIN=$(env_prefix build)
  SHIPPED=$(env_prefix shipped)
  BINUTILS=$TOOLCHAIN/bin/x86_64-conda-linux-gnu
  local labels=() outputs i path file
  for ((i = 0; i < ${#PACKAGE_FILES[@]}; i += 2)); do labels+=("${PACKAGE_FILES[i]}"); done
  bazel build --show_result=0 "${labels[@]}"
  outputs=$(bazel info --ui_event_filters=-info bazel-bin)

  rm -rf "$PACKAGE"
  mkdir -p "$PACKAGE"/{bin,lib/weft}
  for ((i = 0; i < ${#PACKAGE_FILES[@]}; i += 2)); do
    path=$outputs/${PACKAGE_FILES[i]/://}
    install -m 755 "$path" "$PACKAGE/${PACKAGE_FILES[i + 1]}"
    bundle_libraries "$path"
  done
  "$BINUTILS-strip" --strip-unneeded "$PACKAGE"/{bin/*,lib/*.so,lib/weft/*}
  relax_libstdcxx
  isolate_fabric
  for file in "$PACKAGE"/bin/*; do patchelf --set-rpath "\$ORIGIN/../lib:\$ORIGIN/../lib/weft" "$file"; done
  for file in "$PACKAGE"/lib/*.so; do patchelf --set-rpath "\$ORIGIN/weft" "$file"; done
  for file in "$PACKAGE"/lib/weft/*; do patchelf --set-rpath "\$ORIGIN" "$file"; done

  add_files
}

make_package() {
  (($# == 0)) || die "package takes no arguments"
  stage_package
  local version tarball python wheel
  version=$("$PACKAGE/bin/weft-bench" --version)
  tarball=$PACKAGE-${version##* }-linux-x86_64.tar.gz
  tar --create --gzip --file "$tarball" --directory "$PACKAGE/.." \
    --sort=name --owner=0 --group=0 --numeric-owner weft
  # The system's Python saves installing the linters for theirs.
  python=python3
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    python=$(env_prefix lint)/bin/python
  rm -f "$WEFT_ROOT"/dist/weft*.whl
  wheel=$(cd "$WEFT_ROOT" && "$python" -m tools.wheel "$PACKAGE" "$WEFT_ROOT/dist")
  du --summarize --human-readable "$PACKAGE" "$tarball" "$wheel"
}

install_package() {
  [[ $# == 1 && -n $1 && $1 != -* ]] || die "usage: ./dev install PREFIX"
  { mkdir -p -- "$1" && [[ -w $1 ]]; } || die "cannot write to $1: choose another PREFIX"
  stage_package
  # Files are replaced, not overwritten, so that programs which are running from them go on.
  cp --recursive --remove-destination -- "$PACKAGE/." "$1"
  echo "Weft is installed in $1. Put $1/bin on PATH."
}
