# shellcheck shell=bash
# Installs the environments of third_party/env and runs Bazel in the build one. Sourced by `dev`.

WEFT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
WEFT_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/weft

die() {
  echo "dev: $*" >&2
  exit 1
}

# Prints the prefix of environment $1, installing it first if its pins are new.
env_prefix() {
  local file=$WEFT_ROOT/third_party/env/$1.yml prefix
  prefix=$WEFT_CACHE/$1-$(sha256sum <"$file" | cut -c1-12)
  if [[ ! -e $prefix/.complete ]]; then
    local tool
    tool=$(type -P micromamba mamba conda | head -n 1) || true
    [[ -n $tool ]] || die "install micromamba (https://mamba.readthedocs.io), mamba or conda, and put it on PATH"
    mkdir -p "$WEFT_CACHE"
    (
      flock 9
      [[ ! -e $prefix/.complete ]] || exit 0
      echo "dev: installing the $1 environment in $prefix"
      rm -rf "$prefix"
      CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$tool" env create --quiet --prefix "$prefix" --file "$file" &&
        touch "$prefix/.complete"
    ) 9>"$prefix.lock" >&2 || die "could not install $file"
  fi
  echo "$prefix"
}

bazel() {
  local prefix
  prefix=$(env_prefix build) || exit
  # The `bazel` wrapper in the environment splits arguments at spaces, so call the real one.
  # Only the copy of its helpers under share/bazel can find the libraries that they need.
  (cd "$WEFT_ROOT" && WEFT_ENV=$prefix JAVA_HOME=$prefix/lib/jvm \
    CC=$prefix/bin/x86_64-conda-linux-gnu-gcc AR=$prefix/bin/x86_64-conda-linux-gnu-ar \
    exec "$prefix/bin/bazel-real" --output_user_root="$prefix/share/bazel" "$@")
}
