#!/bin/bash
# Skua as its users get it. The argument names the case.
#
# An install goes to an overlay in a private mount namespace, so the machine is left as it was. Then
# the checkout is hidden. Builds use the options of $SKUA_BUILD, so that ccache has every object.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
need git jq pkg-config
CASE=$1

enter_scratch_system() {
  need fi_pingpong fi_info nbdkit nbdinfo
  need_root "to install into an overlay"
  isolate_network "$CASE"
  local folder layers=/run/netns/layers # In the namespace's own tmpfs.
  for folder in /usr /etc /var/lib/dpkg /var/log /var/cache/ldconfig; do
    mkdir -p "$layers$folder/upper" "$layers$folder/work"
    mount -t overlay skua "$folder" \
      -o "lowerdir=$folder,upperdir=$layers$folder/upper,workdir=$layers$folder/work" ||
      skip "needs overlayfs"
  done
}

like_the_build() {
  meson introspect "$SKUA_BUILD" --buildoptions |
    jq -r '.[] | select(.name == "werror") | "-Dwerror=\(.value)"'
}

need_history() {
  git -C "$SKUA_SOURCE" rev-parse HEAD >/dev/null 2>&1 || skip "the source is no git checkout"
}

leave_checkout() {
  cp -r "$SKUA_SOURCE/doc/examples" "$TMP"
  cd "$TMP/examples"
  mount -t tmpfs skua "$SKUA_BUILD"
  mount -t tmpfs skua "$SKUA_SOURCE"
  export PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin
  unset FI_PROVIDER_PATH LD_LIBRARY_PATH
}

check_programs() {
  local device
  fi_info -p skua | grep -x "provider: skua" >/dev/null
  for device in udp:lo "memif:$UNIQUE"; do
    export FI_SKUA_DEVICE=$device
    spawn perf skua-perf serve --listen 127.0.0.1:7000 --once
    wait_for 20 logged perf Listening
    timeout 60 skua-perf latency --connect 127.0.0.1:7000 --duration 100ms
    finish perf
    spawn pingpong fi_pingpong -p skua -e rdm -c -I 10 -S 4096
    wait_for 20 listening tcp 47592
    timeout 60 fi_pingpong -p skua -e rdm -c -I 10 -S 4096 127.0.0.1
    finish pingpong
  done
  unset FI_SKUA_DEVICE
  skua-info --version
  spawn blk skua-blk serve --listen 127.0.0.1:7000 --device udp:lo --ram 1M
  wait_for 20 logged blk Listening
  # shellcheck disable=SC2016
  [[ $(nbdkit -U - skua 127.0.0.1:7000 device=udp:lo --run 'nbdinfo --size "$uri"') == 1048576 ]]
}

exports() { nm -DC --defined-only --without-symbol-versions "$1" | cut -d' ' -f3-; }

# Whatever leaves the library must be named in an installed header.
check_exports() {
  local libdir includedir name
  libdir=$(pkg-config --variable=libdir skua)
  includedir=$(pkg-config --variable=includedir skua)
  [[ $(readelf -d "$libdir/libskua.so") == *"[libskua.so.0]"* ]] || fail "no versioned soname"
  exports "$libdir/libskua.so" | sed 's/[[(].*//' | sort -u >"$TMP/exports"
  grep -qx skua_worker_open "$TMP/exports"
  while read -r name; do
    [[ $name == SKUA_0 ]] && continue
    if ! [[ $name =~ ^skua(_|::([A-Z][A-Za-z]*::)?)[^:]+$ ]] ||
      ! grep -rqF -- "${name##*::}(" "$includedir/skua"; then
      fail "libskua exports $name"
    fi
  done <"$TMP/exports"
  for name in $(exports "$libdir/libskua-blk.so"); do
    [[ $name == SKUA_BLK_0 ]] || grep -qF -- " $name(" "$includedir/skua/blk.h" ||
      fail "libskua-blk exports $name"
  done
  name=$(exports "$(pkg-config --variable=libdir libfabric)/libfabric/libskua-fi.so" | xargs)
  [[ $name == "fi_prov_ini skua_fabric_counter" ]] || fail "the provider exports: $name"
}

check_examples() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs skua)
  cc -std=c99 -Wall -Wextra -Wpedantic -Werror event_loop.c "${flags[@]}" -o event_loop
  ./event_loop
  c++ -std=c++20 active_messages.cc "${flags[@]}" -o active_messages
  ./active_messages
  read -ra flags < <(pkg-config --cflags --libs skua-blk)
  cc -std=c99 -Wall -Wextra -Wpedantic -Werror block.c "${flags[@]}" -o block
  ./block
}

check_dpdk_example() {
  local package flags
  for package in skua-dpdk skua-dpdk-static; do
    read -ra flags < <(pkg-config --cflags --libs "$package")
    cc dpdk_embed.c "${flags[@]}" -o dpdk_embed
    timeout 60 ./dpdk_embed --no-huge --no-pci --no-shconf --no-telemetry --vdev=net_ring0 \
      -- 10.0.0.1/24 10.0.0.1
  done
}

# cmake_project FOLDER LANGUAGES SOURCE [CMAKE_OPTION...]: builds one example with find_package.
cmake_project() {
  mkdir -p "$1"
  printf '%s\n' "cmake_minimum_required(VERSION 3.22)" "project(user $2)" \
    "find_package(Skua \${WANTED} REQUIRED)" "find_package(Skua REQUIRED)" \
    "add_executable(user $PWD/$3)" "target_link_libraries(user Skua::skua)" >"$1/CMakeLists.txt"
  cmake -S "$1" -B "$1/build" "${@:4}" && cmake --build "$1/build"
}

# check_cmake_for_c [CMAKE_OPTION...]: it needs no C++ compiler, and does not link Abseil.
check_cmake_for_c() {
  CXX=false cmake_project "$TMP/c" C call.c "$@" >"$TMP/cmake.log" 2>&1
  expect_exit 0 ' hello$' "$TMP/c/build/user"
  ! grep -rq libabsl "$TMP/c/build/CMakeFiles/user.dir" || fail "a C program links Abseil"
}

check_cmake() {
  check_cmake_for_c
  cmake_project "$TMP/cxx" CXX active_messages.cc >"$TMP/cmake.log" 2>&1
  "$TMP/cxx/build/user"
}

# Installs for one prefix, and moves that to $TMP/prefix.
install_and_move() {
  meson install -C "$SKUA_BUILD" --no-rebuild --quiet --destdir "$TMP/staged"
  mv "$TMP/staged$(meson introspect "$SKUA_BUILD" --buildoptions |
    jq -r '.[] | select(.name == "prefix") | .value')" "$TMP/prefix"
  export CMAKE_PREFIX_PATH=$TMP/prefix
  unset LD_LIBRARY_PATH
}

# check_manuals PREFIX [SUFFIX]: every program and command has a page, and every program completes.
check_manuals() {
  local program command file files=("man/man7/fi_skua.7${2:-}" "man/man1/nbdkit-skua-plugin.1${2:-}")
  for program in skua-perf skua-info skua-blk; do
    files+=("bash-completion/completions/$program" "man/man1/$program.1${2:-}")
    for command in $("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z0-9]*\) .*/\1/p'); do
      files+=("man/man1/$program-$command.1${2:-}")
    done
  done
  for file in "${files[@]}"; do
    [[ -s $1/share/$file ]] || fail "$1/share/$file was not installed"
  done
}

case_install() {
  enter_scratch_system
  meson install -C "$SKUA_BUILD" --no-rebuild --quiet
  ldconfig
  leave_checkout
  check_programs
  check_exports
  check_examples
  check_dpdk_example
  check_manuals /usr/local
}

case_deb() {
  need dpkg dpkg-shlibdeps cmake make
  enter_scratch_system
  local package
  package=$("$SKUA_SOURCE/scripts/make-deb" "$(like_the_build)" "$TMP" 2>"$TMP/make-deb.log")
  dpkg --install "$package"
  leave_checkout
  check_programs
  check_exports
  check_manuals /usr .gz
  grep -q '^ExecStart=/usr/bin/skua-blk serve' /usr/lib/systemd/system/skua-blk.service
  cc event_loop.c -lskua -o event_loop && ./event_loop
  check_cmake
  dpkg --remove skua
  ! fi_info -p skua 2>/dev/null || fail "the provider is still there after removal"
}

case_cmake() {
  need cmake make
  install_and_move
  cd "$SKUA_SOURCE/doc/examples"
  local wanted
  check_cmake_for_c -DCMAKE_DISABLE_FIND_PACKAGE_absl=ON
  for wanted in 0.1 0.0.1 '0.1...<99'; do check_cmake_for_c '-UCMAKE_DISABLE_*' "-DWANTED=$wanted"; done
  for wanted in 0.999 99 '0.0.1...<0.1'; do
    expect_exit 1 "requested version" cmake_project "$TMP/c" C call.c "-DWANTED=$wanted"
  done
  expect_exit 1 "no component" cmake_project "$TMP/c" C call.c "-DWANTED=COMPONENTS;dpdk"
  # CMake turns C++ on in a project that names no language.
  expect_exit 0 "only its C API" cmake_project "$TMP/both" "" call.c \
    -DCMAKE_DISABLE_FIND_PACKAGE_absl=ON
}

case_clone() {
  need_history
  enter_scratch_system
  git clone --quiet "file://$SKUA_SOURCE" "$TMP/clone"
  (
    cd "$TMP/clone"
    export CCACHE_BASEDIR=$PWD
    meson setup build -Dtests=false -Dbenchmarks=false "$(like_the_build)"
    ninja -C build -j "${JOBS:-$(nproc)}"
    meson install -C build
  ) >"$TMP/build.log" 2>&1
  rm -rf "$TMP/clone"
  leave_checkout
  check_programs
}

# No object of this build is in the cache, so it is kept small.
case_subproject() {
  need_history
  mkdir -p "$TMP/host/subprojects"
  cd "$TMP/host"
  cp "$SKUA_SOURCE/doc/examples/event_loop.c" .
  printf '%s\n' "[wrap-git]" "url = file://$SKUA_SOURCE" "revision = HEAD" \
    "[provide]" "dependency_names = skua" >subprojects/skua.wrap
  printf '%s\n' "project('host', 'c')" \
    "executable('host', 'event_loop.c', dependencies: dependency('skua'))" >meson.build
  {
    meson setup build --force-fallback-for=skua --buildtype=plain -Dunity=on -Dunity_size=100
    ninja -C build -j "${JOBS:-$(nproc)}" host
  } >"$TMP/build.log" 2>&1
  build/host
}

"case_$CASE"
