# What the test scripts share: installing their tools, and building the bindings. All of it goes under
# target/, apart from Debian packages and the cross rig.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$root/target/tests
venv=$work/venv
export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING=1
host=$(rustc -vV | sed -n 's/^host: //p')
cross_rig=${XDG_CACHE_HOME:-$HOME/.cache}/cross-rig
cross_packages=(make wine wine64 wine32:i386 libgcc-s1:i386 libstdc++6:i386 g++-mingw-w64-x86-64 g++-mingw-w64-i686
  qemu-user g++-aarch64-linux-gnu g++-arm-linux-gnueabihf g++-i686-linux-gnu clang lld fp-compiler)
core_crates=(-p callbridge-describe -p callbridge-native -p callbridge-helper -p callbridge-core)
foreign_helpers=(i686-unknown-linux-gnu i686-pc-windows-gnu x86_64-pc-windows-gnu) # what x86-64 Linux can host
windows_python=3.11 # from 3.12 on, shutil.copy2 and pip need CopyFile2, which Wine 8 lacks
arm_python=3.12
lua_versions=(5.1 5.2 5.3 5.4 5.5 jit)
lua_src=551.1.1 # the releases of the crates that interpreters are built from
luajit_src=210.7.5+63c8f1a

die() { echo "error: $*" >&2; exit 1; }
say() { printf '\n== %s\n' "$*"; }
as_root() { if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi; }

# need_packages NAME...: install those of these Debian packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "note: this is not Debian; install the equivalents of these yourself: $*" >&2
    return
  fi
  local name missing=()
  for name; do
    dpkg-query -Wf '${db:Status-Status}\n' "$name" 2>/dev/null | grep -x installed >/dev/null || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  as_root true || die "as root, run: apt-get install ${missing[*]}"
  say "installing ${missing[*]}"
  if [[ ${missing[*]} == *:i386* ]]; then as_root dpkg --add-architecture i386; fi
  local apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update
  "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null
}

# shellcheck disable=SC2046
need_test_packages() { need_packages $(<"$root/.ci/packages"); }

# conda DIR ARGUMENT...: make an environment of conda-forge packages.
conda() {
  command -v micromamba >/dev/null || die "this part needs micromamba, to install ${*:2} from conda-forge"
  rm -rf "$1"
  micromamba create -qy -c conda-forge -p "$@"
}

# need_venv DIR PYTHON GROUP...: a virtual environment with the packages in tests/requirements/GROUP.txt.
need_venv() {
  local group list
  [[ -x $1/bin/pip ]] || "$2" -m venv --clear "$1"
  for group in "${@:3}"; do
    list=$root/tests/requirements/$group.txt
    cmp -s "$list" "$1/$group.txt" || { "$1/bin/pip" install -q -r "$list"; cp "$list" "$1/$group.txt"; }
  done
}

# need_fixtures TARGET: build the test libraries if their sources changed, and point the tests at them.
need_fixtures() {
  export CALLBRIDGE_FIXTURES=$work/fixtures/$1
  local stamp=$CALLBRIDGE_FIXTURES/.built
  mkdir -p "$CALLBRIDGE_FIXTURES"
  (
    flock 9 # CI's lanes may both need them
    [[ -e $stamp && -z $(find "$root/tests/fixtures" "$root/tests/oracle" -newer "$stamp") ]] && exit
    "$root/tests/fixtures/build" "$1" "$CALLBRIDGE_FIXTURES"
    touch "$stamp"
  ) 9>"$stamp.lock"
}

# profile_of TARGET: the profile of that target's tests. Optimised code takes three times as long to build, so only
# x86-64 has it. `tests/package` runs optimised builds for the others.
profile_of() { if [[ $1 == x86_64-* ]]; then echo quick; else echo dev; fi; }

# Cargo's options that leave a binding unoptimised, for a host's other versions.
plain_python=(--config profile.quick.package.callbridge-python.opt-level=0)
plain_lua=(--config profile.quick.package.callbridge-lua.opt-level=0)

# helper_name TARGET: the file name of that target's helper program.
helper_name() {
  case $1 in
    *windows*) echo "callbridge-helper-${1%%-*}-windows.exe" ;;
    *darwin) echo "callbridge-helper-${1%%-*}-macos" ;;
    *) echo "callbridge-helper-${1%%-*}-linux" ;;
  esac
}

# build_helper TARGET PROFILE FOLDER: build that target's helper program into FOLDER.
build_helper() {
  local cross=${1#"$host"} built=callbridge-helper
  cross=${cross:-${portable:-}}
  [[ $1 != *windows* ]] || built+=.exe
  cargo build -q --locked --profile "$2" ${cross:+--target "$1"} -p callbridge-helper
  mkdir -p "$3"
  install -C "${CARGO_TARGET_DIR:-$root/target}/${cross:+$1/}${2/#dev/debug}/$built" "$3/$(helper_name "$1")"
}

# need_helper TARGET...: build these helper programs, and point the tests at them.
need_helper() {
  local target
  export CALLBRIDGE_HELPERS=${CARGO_TARGET_DIR:-$root/target}/helpers
  for target; do build_helper "$target" "$(profile_of "$target")" "$CALLBRIDGE_HELPERS"; done
}

# shipped_helpers TARGET: the targets whose helpers a package for TARGET carries.
shipped_helpers() {
  echo "$1"
  case $1 in
    x86_64-*-linux-gnu) printf '%s\n' "${foreign_helpers[@]}" ;;
    x86_64-*-linux-musl) printf '%s\n' {i686,x86_64}-pc-windows-gnu ;;
    x86_64-*-windows-gnu) echo i686-pc-windows-gnu ;;
  esac
}

# link_portably TARGET: in this shell, make `cargo --target TARGET` build for the oldest systems that packages are for:
# glibc 2.17, musl 1.2 and macOS 11. Zig compiles and links, since it carries their headers and symbols.
link_portably() {
  [[ $1 == *-gnu ]] || local -x FOR_PACKAGES=$1
  need_cross_rig
  portable=$1
  [[ $1 != *windows* ]] || return 0
  need_venv "$venv" python3 package
  local cpu=${1%%-*} name=${1//-/_} zig=$work/zig/$1 system unwinder=-lgcc_s
  case $1 in
    *darwin) system=macos.11.0 ;;
    *musl) system="linux-musl -dynamic" ;;
    *) system=linux-gnu.2.17 ;;
  esac
  local program
  program=$(echo "$venv"/lib/*/site-packages/ziglang/zig)
  mkdir -p "$zig"
  if [[ $1 == *-gnu ]]; then
    # Zig would link its own unwinder, but C++ and a thread's exit use the system's, and the two cannot be mixed.
    # This stands for the system's, which needs a newer glibc.
    unwinder=$zig/libgcc_s.so
    [[ -e $unwinder ]] || nm -D --defined-only "$("$cpu-linux-gnu-gcc" -print-file-name=libgcc_s.so.1)" |
      sed -nE 's/.* (_Unwind_\w+).*/void \1(void) {}/p' |
      "$cpu-linux-gnu-gcc" -shared -nostdlib -Wl,-soname,libgcc_s.so.1 -o "$unwinder" -xc -
  fi
  install -C /dev/stdin "$zig/zigcc" <<SCRIPT
#!/usr/bin/env bash
export CARGO_ZIGBUILD_ZIG_COMMAND="$program" CARGO_ZIGBUILD_ZIG_VERSION=$("$program" version)
exec "$venv/bin/cargo-zigbuild" zig cc -- -target ${cpu/i686/x86}-$system -fno-sanitize=all "\${@/#-lgcc_s/$unwinder}"
SCRIPT
  local flags=CARGO_TARGET_${name^^}_RUSTFLAGS
  export "CC_$name=$zig/zigcc" "$flags=${!flags:-} -Clinker=$zig/zigcc" MACOSX_DEPLOYMENT_TARGET=11.0
}

# ship_helpers "TARGET..." FOLDER: build these helper programs as packages carry them. PROFILE names a quicker profile.
ship_helpers() {
  local target
  for target in $1; do
    (link_portably "$target"; build_helper "$target" "${PROFILE:-helper}" "$2")
    [[ -v PROFILE ]] || (($(gzip <"$2/$(helper_name "$target")" | wc -c) < 1000000)) ||
      die "the $target helper would add 1 MB or more to a package"
  done
}

# with_helpers "TARGET..." COMMAND...: run a command that builds a wheel, while the package holds these helpers.
with_helpers() (
  trap 'rm -f "$root"/python/callbridge/callbridge-helper*' EXIT
  ship_helpers "$1" "$root/python/callbridge"
  "${@:2}"
)

# need_python_module VENV [OPTION...]: build the Python binding in place, and install it in VENV as an editable package.
need_python_module() { VIRTUAL_ENV=$1 "$1/bin/maturin" develop -q --locked --profile quick "${@:2}"; }

# need_lua VERSION: set $lua to that interpreter. Debian has no Lua 5.5, so that one is built.
need_lua() {
  if [[ $1 != 5.5 ]]; then
    lua=$(command -v "lua$1") || die "lua$1 is not installed"
    return
  fi
  lua=$work/lua5.5
  build_lua "$lua" "" -O1
}

# build_lua FILE EDIT [OPTION...]: build Lua 5.5 as FILE. EDIT is a sed script for its luaconf.h.
build_lua() {
  [[ $1 -nt $root/tests/lua55.c ]] && return
  cargo info -q "lua-src@$lua_src" >/dev/null # unpacks the crate
  local sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"lua-src-$lua_src"/lua-5.5.*)
  mkdir -p "$work"
  sed "$2" "${sources[0]}/luaconf.h" >"$1.h"
  cc "${@:3}" -DLUA_USE_POSIX -DLUA_USE_DLOPEN -rdynamic -I"${sources[0]}" -include "$1.h" -o "$1" \
    "$root/tests/lua55.c" "${sources[0]}"/*.c -lm -ldl
}

# build_windows_hosts TARGET VERSION FOLDER: two programs that run a script. game.exe has its Lua in a DLL of an
# unusual name, and whole.exe exports Lua itself.
build_windows_hosts() {
  local cc=${1%%-*}-w64-mingw32-gcc crate=lua-src-$lua_src objects=$work/hosts/$1/$2 sources
  [[ $2 != jit ]] || crate=luajit-src-$luajit_src
  cargo info -q "${crate/-src-/-src@}" >/dev/null # unpacks the crate
  sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate"/lua{-"$2".*,jit2/src})
  [[ $2 != jit ]] || sources=("${sources[-1]}")
  mkdir -p "$objects" "$3"
  if [[ ! -e $objects/built && $2 == jit ]]; then
    cp -R "${sources[0]}/.." "$objects/source"
    make -s -C "$objects/source/src" lua51.dll CROSS="${cc%gcc}" TARGET_SYS=Windows CCOPT=-O1 \
      HOST_CC="${1%%-*}-linux-gnu-gcc -static" TARGET_LDFLAGS=-static-libgcc >/dev/null
    cp "$objects"/source/src/l{j,ib}_*.o "$objects"
  elif [[ ! -e $objects/built ]]; then
    (cd "$objects" && "$cc" -c -DLUA_BUILD_AS_DLL "${sources[0]}"/*.c)
  fi
  touch "$objects/built"
  local link=("$cc" -s -static-libgcc) main=("-I${sources[0]}" "$root/tests/lua55.c")
  "${link[@]}" -shared -o "$3/engine-script.dll" "$objects"/*.o
  "${link[@]}" -o "$3/game.exe" "${main[@]}" "$3/engine-script.dll"
  "${link[@]}" -o "$3/whole.exe" "${main[@]}" "$objects"/*.o
}

# run_other_numbers: the module for Lua 5.5 must refuse interpreters that have other number types.
run_other_numbers() {
  local test=$root/tests/lua/hosts/other_numbers.lua
  build_lua "$work/lua-32-bits" "" -DLUA_32BITS
  "$work/lua-32-bits" "$test" "not doubles"
  build_lua "$work/lua-long-double" '/define LUA_FLOAT_DEFAULT/s/LUA_FLOAT_DOUBLE/LUA_FLOAT_LONGDOUBLE/'
  "$work/lua-long-double" "$test" "not doubles"
  build_lua "$work/lua-int" '/define LUA_INT_DEFAULT/s/LUA_INT_LONGLONG/LUA_INT_INT/'
  "$work/lua-int" "$test" "integers"
}

# need_lua_module VERSION PROFILE [TARGET]: build the Lua binding, and point `require` at it.
need_lua_module() {
  local feature=lua${1/./} built=libcallbridge_lua.so suffix=so folder=$work/lua/${3:-$host}/$2/$1
  case ${3:-$host} in
    *windows*) built=callbridge_lua.dll suffix=dll ;;
    *darwin) built=libcallbridge_lua.dylib ;;
  esac
  local options=(${3:+--target "$3"})
  [[ $1 == 5.4 ]] || options+=("${plain_lua[@]}")
  cargo build -q --locked --profile "$2" "${options[@]}" -p callbridge-lua --lib \
    --no-default-features --features "module,$feature"
  mkdir -p "$folder"
  install "${CARGO_TARGET_DIR:-$root/target}/${3:+$3/}${2/#dev/debug}/$built" "$folder/callbridge.$suffix"
  export LUA_CPATH="$folder/?.$suffix" LUA_PATH="$root/lua/?.lua;$root/tests/lua/?.lua;$root/tests/cases/?.lua"
}

# run_lua_cases COMMAND...: run the shared cases.
run_lua_cases() {
  local folder=${CARGO_TARGET_DIR:-$work}/cases
  python3 "$root/tests/cases/to_lua.py" "$folder"
  "$@" "$root/tests/cases/run.lua" "$folder"/test_*.lua
}

# run_lua_tests FOLDER COMMAND...: run the shared cases, and each FOLDER/test_*.lua in a process of its own.
run_lua_tests() {
  local file
  run_lua_cases "${@:2}"
  for file in $(git ls-files -co --exclude-standard ":(glob)$1/test_*.lua"); do "${@:2}" "$file"; done
}

# run_examples FOLDER SUFFIX COMMAND...: each example must print tests/examples/NAME.txt.
run_examples() {
  local file
  for file in "$1"/*."$2"; do
    "${@:3}" "$file" | diff -u --strip-trailing-cr "$root/tests/examples/$(basename "$file" ".$2").txt" -
  done
}

need_cross_rig() {
  mkdir -p "$cross_rig"
  flock -o "$cross_rig" "$root/tests/cross/setup"
  # shellcheck disable=SC1091
  . "$cross_rig/env.sh"
}

# cross_python TARGET: set $python and $python_version to the rig's interpreter for that target.
cross_python() {
  case $1 in
    *windows*) python=win-python python_version=python$windows_python ;;
    *) python=aarch64-python python_version=python$arm_python ;;
  esac
}
