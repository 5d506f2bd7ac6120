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

# need_target TARGET: installs the standard library for it, if that is missing.
need_target() {
  [[ -d $(rustc --print target-libdir --target "$1") ]] || rustup target add "$1"
}

# Installs the source of the standard library, if that is missing.
need_rust_source() {
  [[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]] || rustup component add rust-src
}

# need_node MAJOR: puts a Node.js of that version or later on the PATH. Debian's is older.
need_node() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ratesluice/node-$1
  PATH="$prefix/bin:$PATH"
  node -e "process.exit(Number(parseInt(process.versions.node) < $1))" 2>/dev/null && return
  command -v micromamba >/dev/null || fail "install Node.js $1 first, or micromamba to fetch it with"
  micromamba create -qy -p "$prefix" --override-channels -c conda-forge "nodejs=$1"
  hash -r
}
