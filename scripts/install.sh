# shellcheck shell=bash
# Sourced by the other scripts: installs the programs that they lack, and says so first.
#
#   need_rust            stops with a hint unless Rust is new enough
#   need PROGRAM...      installs those that are not on PATH, by apt or Homebrew
#   need_redis PROGRAM   the same for a Redis server, which must be version 7 or later
#   need_venv            the same for Python with its virtual environments
#
# It also sets `root`, the top of the checkout. Written for bash 3.2, which macOS ships.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Debian puts nginx in /usr/sbin, and rustup's folder is on PATH only from the next login.
export PATH="$PATH:/usr/sbin:${CARGO_HOME:-$HOME/.cargo}/bin"

say() { printf '%s\n' "$*" >&2; }
fail() { say "error: $*" && exit 1; }
has() { command -v "$1" >/dev/null; }

# Whether the first version number in the text $1 is $2 (major.minor) or later.
is_at_least() {
  [[ $1 =~ ([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] * 1000 + BASH_REMATCH[2] >= ${2%.*} * 1000 + ${2#*.}))
}

need_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\([0-9]*\.[0-9]*\).*/\1/p' "$root/Cargo.toml")
  found=$(cargo --version 2>/dev/null) ||
    fail "tallybit needs Rust $wanted or later. Install it from https://rustup.rs, then run this again"
  is_at_least "$found" "$wanted" ||
    fail "tallybit needs Rust $wanted or later, and found $found. Run 'rustup update' (https://rustup.rs)"
}

need_redis() {
  [[ $1 != redis-server ]] || need redis-server
  local found
  found=$("$1" --version) || fail "cannot run $1"
  is_at_least "$found" 7.0 ||
    fail "tallybit needs Redis 7.0 or later, and $1 is: $found. Debian 12, Ubuntu 24.04 and Homebrew" \
      "have one; for other systems see https://redis.io/downloads"
}

need_venv() {
  need python3
  # Debian splits this module off, into a package that has no program.
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
}

need() {
  local manager=brew program package packages=()
  if has apt-get; then manager=apt; fi
  for program in "$@"; do
    has "$program" && continue
    has apt-get || has brew || fail "$program is missing. Install it, then run this again"
    package=$(package_of "$manager" "$program")
    [[ " ${packages[*]-} " == *" $package "* ]] || packages+=("$package")
  done
  [[ -n ${packages[*]-} ]] || return 0

  install_packages "${packages[@]}"
  for program in "$@"; do
    has "$program" || fail "$program is still not on PATH"
  done
}

install_packages() {
  if has apt-get; then
    say "Installing with apt: $*"
    local sudo=()
    if ((EUID != 0)); then
      has sudo || fail "there is no sudo. As root, run: apt-get install $*"
      sudo=(sudo)
    fi
    "${sudo[@]}" bash -euc "$(declare -f apt_install)"'; apt_install "$@"' - "$@" >&2
  else
    say "Installing with brew: $*"
    brew install "$@" >&2
  fi || fail "could not install $*"
}

package_of() {
  case $1:$2 in
    apt:cc) echo build-essential ;;
    apt:luacheck) echo lua-check ;;
    apt:chromedriver) echo chromium-driver ;;
    apt:node) echo nodejs ;;
    apt:ps) echo procps ;;
    apt:redis-cli) echo redis-tools ;;
    brew:npm) echo node ;;
    brew:redis-*) echo redis ;;
    *:promtool) echo prometheus ;;
    *) echo "$2" ;;
  esac
}

# Runs as root, in a shell of its own. Debian starts a server when it is installed and at every
# boot. Only the programs are wanted here, so this forbids the first and undoes the second.
apt_install() {
  enabled_units() {
    systemctl list-unit-files --state=enabled --no-legend 2>/dev/null | cut -d' ' -f1 | sort
  }
  local before status=0
  before=$(enabled_units)
  if [[ ! -e /usr/sbin/policy-rc.d ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
  fi
  # One broken source fails the update, while the packages may well be in another.
  apt-get update -qq || true
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" || status=$?
  comm -13 <(echo "$before") <(enabled_units) | xargs -r systemctl disable
  return "$status"
}
