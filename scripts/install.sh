# shellcheck shell=bash
# Installs what the other scripts need. They source it.

fail() {
  echo "$0: $*" >&2
  exit 1
}

# need FILE_OR_COMMAND=PACKAGE...: installs the Debian package of each that is missing.
need() {
  local pair missing=()
  for pair in "$@"; do
    [[ ${pair%=*} == /* && -e ${pair%=*} ]] || command -v "${pair%=*}" >/dev/null || missing+=("${pair##*=}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || fail "install these first (the names are Debian's): ${missing[*]}"

  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" apt-get install -qy --no-install-recommends "${missing[@]}"
}

# use_rust_version VERSION: puts that Rust first on the PATH.
use_rust_version() {
  if rustup run "$1" rustc --version >/dev/null 2>&1 ||
    rustup toolchain install "$1" --profile minimal --no-self-update; then
    PATH="$(rustup run "$1" rustc --print sysroot)/bin:$PATH"
  else
    use_conda_rust "rust-$1" "rust=$1"
  fi
}

# use_rust_for TARGET: makes sure that the Rust on the PATH can build for the target.
use_rust_for() {
  [[ -d $(rustc --print target-libdir --target "$1") ]] ||
    rustup target add "$1" ||
    use_conda_rust_with "rust-std-$1"
}

# Makes sure that the Rust on the PATH has the source of its standard library.
use_rust_with_source() {
  [[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]] ||
    rustup component add rust-src ||
    use_conda_rust_with rust-src
}

# use_conda_rust_with COMPONENT. A recent component asks for the compiler of its own version. An old
# one does not, and would be paired with a compiler that cannot read it.
use_conda_rust_with() {
  use_conda_rust "$1" rust "$1>=$(oldest_rust)"
}

# use_conda_rust NAME PACKAGE...: for a machine on which rustup is missing, or cannot download.
use_conda_rust() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ratesluice/$1
  shift
  if [[ ! -e $prefix/complete ]]; then
    command -v micromamba >/dev/null ||
      fail "neither rustup nor micromamba can provide $*: let rustup download, or install micromamba"
    echo "$0: rustup cannot provide $*, so trying conda-forge" >&2
    rm -rf "$prefix"
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$@" ||
      fail "neither rustup nor conda-forge can provide $*"
    touch "$prefix/complete"
  fi
  PATH="$prefix/bin:$PATH"
}

# The oldest Rust that the library supports. The workspace's own line comes before the library's.
oldest_rust() {
  sed -n '/^\[package\]/,$s/^rust-version = "\(.*\)"/\1/p' Cargo.toml
}
