#!/bin/bash
# skua-blk serve as an operator runs it, on real files and loop devices. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
# shellcheck source=test/blk/client_lib.sh
source "$SKUA_SOURCE/test/blk/client_lib.sh"
need nbdkit nbdcopy nbdinfo jq
PLUGIN=$SKUA_BUILD/apps/nbdkit-skua-plugin.so
[[ -f $PLUGIN ]] || skip "the nbdkit plugin was not built"

DEVICE=udp:lo
TARGET=127.0.0.1:$(free_port)
CORES=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')
UNDER=()

start_target() {
  spawn target "${UNDER[@]}" skua-blk serve --listen "$TARGET" --device "$DEVICE" "$@"
  wait_for 20 logged target Listening
}

stop_target() {
  kill -s "${1:-TERM}" "${PIDS[target]}"
  finish target
}

# target_fails PATTERN: it ends with status 1, and has said that.
target_fails() {
  local status=0
  wait_for 60 has_exited target
  wait "${PIDS[target]}" || status=$?
  unset "PIDS[target]"
  ((status == 1)) && logged target "$1" && return
  fail "wanted status 1 and '$1', and got $status"
}

start_nbdkit() {
  spawn nbdkit nbdkit -f -U "$TMP/nbd" -P "$TMP/nbd.pid" "$PLUGIN" target="$TARGET" \
    device="$DEVICE" "$@"
  wait_for 20 test -s "$TMP/nbd.pid"
}

uri() { echo "nbd+unix:///${1:-}?socket=$TMP/nbd"; }
list() { skua-blk list --connect "$TARGET" --device "$DEVICE" --json | jq -cr ".volumes | $1"; }
refused() { expect_exit "$1" "$2" timeout 60 skua-blk serve --listen "$TARGET" --device udp:lo "${@:3}"; }
expect() { [[ $1 == "$2" ]] || fail "wanted '$2', and got '$1'"; }

# round_trip VOLUME FILE
round_trip() {
  timeout 60 nbdcopy --flush "$2" "$(uri "$1")"
  timeout 60 nbdcopy "$(uri "$1")" - | cmp - "$2"
}

# attach FILE [OPTION...]: sets LOOP. It is detached when its last user closes it, however this
# test ends.
attach() {
  need_root "to make a loop device"
  need losetup
  LOOP=$(losetup --find --show "${@:2}" "$1") || skip "needs a loop device"
  # shellcheck disable=SC2034  # It only has to stay open.
  exec {HOLD}<"$LOOP"
  losetup --detach "$LOOP"
}

# id_of ARGUMENT...: sets ID to that of a target's only volume.
id_of() {
  start_target "$@"
  ID=$(list '.[0].id')
  stop_target
}

case_swapped_disks() {
  cd "$TMP"
  truncate -s 4M right wrong zeros
  head -c 4M /dev/urandom >data
  attach wrong
  local wrong=$LOOP
  attach right
  local right=$LOOP
  attach right
  ln -s "$right" disk

  # The writer reads a pipe, so it is in mid-copy at each restart.
  start_target --file disk --identity mine
  start_nbdkit timeout=1s
  mkfifo pipe
  spawn writer bash -c "exec nbdcopy --request-size=262144 - '$(uri)' <pipe"
  spawn feeder bash -c 'exec >pipe; head -c 1M data; until [[ -e second ]]; do sleep 0.02; done
    head -c 2M data | tail -c 1M; until [[ -e third ]]; do sleep 0.02; done; tail -c 2M data'
  wait_for 20 cmp -s -n 1M data "$right"
  stop_target
  ln -sf "$LOOP" disk
  start_target --file disk --identity mine
  touch second
  wait_for 20 cmp -s -n 2M data "$LOOP"
  stop target KILL
  ln -sf "$wrong" disk
  start_target --file disk --identity mine
  touch third
  wait_for 60 has_exited writer
  ! wait "${PIDS[writer]}" || fail "the copy went on with another disk"
  cmp zeros "$wrong"
}

case_unknown_disks() {
  cd "$TMP"
  truncate -s 4M image
  attach image
  id_of --file "$LOOP"
  local first=$ID
  ! logged target "cannot be identified" || fail "a loop device is not known by its file"
  refused 1 "a \(image\) and the volume b \($LOOP\) are the same disk" \
    --volume a=image --volume b="$LOOP"
  attach image --offset 1M
  id_of --file "$LOOP"
  [[ $ID != "$first" ]] || fail "the offset is no part of the identity"

  rm image
  id_of --volume a="$LOOP"
  first=$ID
  logged target "cannot be identified: .* deleted .* --identity a=TEXT" || fail "no advice"
  id_of --volume a="$LOOP"
  [[ $ID != "$first" ]] || fail "an unknown disk is the same after a restart"
  id_of --volume a="$LOOP" --identity a=mine
  first=$ID
  id_of --file "$LOOP" --identity mine
  expect "$ID" "$first"
}

case_partitions() {
  need addpart
  truncate -s 4M "$TMP/image"
  attach "$TMP/image" --partscan
  addpart "$LOOP" 1 2048 2048 || skip "needs partitions on a loop device"
  addpart "$LOOP" 2 4096 2048
  [[ -b ${LOOP}p2 ]] || skip "needs a /dev that shows new partitions"
  refused 1 "one is a part of the other" --volume a="$LOOP" --volume b="${LOOP}p2"
  start_target --volume a="${LOOP}p1" --volume b="${LOOP}p2"
  expect "$(list 'map(.identified)')" "[true,true]"
}

case_volumes() {
  cd "$TMP"
  head -c 1M /dev/urandom >fixed
  head -c 3M /dev/urandom >three
  head -c 2M /dev/urandom >two
  local many=() i
  for i in {1..60}; do many+=(--volume "v$i=v$i" --size "v$i=4k"); done
  start_target --volume 'db=a=1,b.img' --size db=3M --ram scratch=2M --volume iso=fixed \
    --read-only-volume iso --cores "$CORES" "${many[@]}"
  logged target "^Listening on $TARGET with 63 volumes$" || fail "the first line is wrong"
  expect "$(list '.[:3] | map([.name, .default, .read_only])')" \
    '[["db",true,false],["scratch",false,false],["iso",false,true]]'
  for i in ${CORES/,/ }; do
    grep -qx "Cpus_allowed_list:.$i" "/proc/${PIDS[target]}"/task/*/status || fail "core $i is idle"
  done
  start_nbdkit
  round_trip "" three
  round_trip scratch two
  cmp three a=1,b.img
  nbdcopy "$(uri iso)" - | cmp - fixed
  refused 1 "is locked" --file v60
  refused 1 "$TARGET|in use" --ram 1M --cores "$CORES"
  stop_target INT
  refused 1 "cannot run on core 1023" --ram 1M --cores 1023
  refused 2 "two volumes have the name" --ram a=1M --ram a=1M

  start_target --file fixed --read-only
  expect "$(head -n 1 target.log)" "Listening on $TARGET with 1 MiB of fixed, read-only"
}

case_direct() {
  need fio prlimit setpriv
  cd "$TMP"
  truncate -s 4M image
  head -c 100001 /dev/urandom >odd
  attach image --sector-size 4096
  # Root may lock any amount.
  UNDER=(prlimit --memlock=1048576 setpriv --bounding-set -ipc_lock)
  start_target --volume disk="$LOOP" --volume odd=odd --direct --cores "$CORES"
  logged target "odd\) goes through the page cache" || fail "it does not say so"
  expect "$(list 'map(.block_bytes)')" "[4096,1]"
  start_nbdkit
  timeout 60 fio --name=verify --ioengine=nbd --uri="$(uri disk)" --rw=randwrite --bs=3001 \
    --iodepth=32 --verify=crc32c --verify_fatal=1 --end_fsync=1 --size=2M >fio.log
  nbdcopy "$(uri disk)" - | cmp - image
  nbdcopy "$(uri odd)" - | cmp - odd
  logged target "cannot use io_uring" || expect "$(grep -c "not registered" target.log)" 1
}

case_no_io_uring() {
  need strace
  strace -o /dev/null true || skip "strace may not trace here"
  head -c 4M /dev/urandom >"$TMP/data"
  UNDER=(strace -D -f --seccomp-bpf -o /dev/null -e trace=io_uring_setup
    -e inject=io_uring_setup:error=EPERM)
  start_target --file "$TMP/disk" --size 4M --cores "$CORES"
  expect "$(grep -c "cannot use io_uring.*one request at a time" "$TMP/target.log")" 1
  start_nbdkit
  round_trip "" "$TMP/data"
  stop_target
}

case_sparse() {
  cd "$TMP"
  truncate -s 1G data
  dd if=/dev/urandom of=data bs=1M seek=700 count=1 conv=notrunc status=none
  start_target --volume file=disk --size file=1G --ram ram=1G
  start_nbdkit
  local name
  for name in file ram; do
    nbdcopy --destination-is-zero data "$(uri $name)"
    nbdinfo --map --json "$(uri $name)" |
      jq -e 'map(select(.type == 0).length) | add | . >= 1048576 and . <= 4194304' >/dev/null ||
      fail "$name shows no holes"
    nbdcopy "$(uri $name)" copy
    cmp -i 690M -n 20M data copy
  done
}

sees() { [[ $(DEVICE=udp:lo,key_file=$1 list 'map([.name, .read_only])') == "$2" ]]; }

case_rights() {
  cd "$TMP"
  local alice bob next
  alice=$(skua-info keygen alice.key)
  bob=$(skua-info keygen bob.key)
  next=$(skua-info keygen next.key)
  (umask 077 && cat alice.key bob.key next.key >target.key)
  printf '%s\n' "$alice write db" "$bob read db" "$bob write logs" >rules
  refused 2 "key_file=" --ram db=1M --access rules
  refused 1 "rules: line 3: no volume has the name 'logs'" --ram db=1M --access rules \
    --device udp:lo,key_file=target.key

  DEVICE=udp:lo,key_file=target.key
  start_target --ram db=1M --ram logs=1M --ram secret=1M --access rules --cores "$CORES"
  logged target "no rule for the volume secret" || fail "it does not warn"
  sees alice.key '[["db",false]]'
  sees bob.key '[["db",true],["logs",false]]'
  sees next.key '[]'
  expect_exit 1 "read-only|no right" skua-blk bench --connect "$TARGET" --pattern write \
    --device udp:lo,key_file=bob.key

  # Alice's key is rotated under a copy.
  head -c 1M /dev/urandom >data
  cp -p alice.key client.key
  DEVICE=udp:lo,key_file=client.key start_nbdkit
  mkfifo pipe
  spawn writer bash -c "exec nbdcopy --flush - '$(uri db)' <pipe"
  exec 3>pipe
  head -c 512k data >&3
  echo "$next write db" >>rules
  wait_for 20 sees next.key '[["db",false]]'
  cat next.key alice.key >client.key
  wait_for 20 has_peer_with_key "$next"
  sed -i 1d rules
  wait_for 20 sees alice.key '[]'
  tail -c 512k data >&3
  exec 3>&-
  finish writer
  nbdcopy "$(uri db)" - | cmp - data
}

has_peer_with_key() { [[ $(skua-info "${PIDS[nbdkit]}") == *"$1"* ]]; }

# The disk under the loop device is full, which shows only when its cache is written back.
case_failed_flush() {
  need_root "to make a loop device"
  isolate_network failed_flush
  mount -t tmpfs skua /dev/shm
  mkdir "$TMP/small"
  mount -t tmpfs -o size=1m skua "$TMP/small"
  truncate -s 4M "$TMP/small/image"
  attach "$TMP/small/image"
  umount --lazy "$TMP/small"
  head -c 4M /dev/urandom >"$TMP/data"
  : >"$TMP/nothing"
  start_target --volume bad="$LOOP" --volume good="$TMP/good" --size good=4M --cores "$CORES"
  start_nbdkit
  expect_exit 1 "flush" nbdcopy --synchronous --flush "$TMP/data" "$(uri bad)"
  expect_exit 1 "flush" nbdcopy --synchronous --flush "$TMP/nothing" "$(uri bad)"
  round_trip good "$TMP/data"
  kill "${PIDS[target]}"
  target_fails "cannot flush the volume bad .* writes may be lost"
}

# The stop's flush takes the kernel's only report of the loss, so the successor's flush succeeds.
case_lost_before_a_restart() {
  need_root "to make a loop device"
  isolate_network lost_before_a_restart
  mount -t tmpfs skua /dev/shm
  mkdir "$TMP/small"
  mount -t tmpfs -o size=4k skua "$TMP/small"
  head -c 4k /dev/zero >"$TMP/small/image"
  truncate -s 4M "$TMP/small/image"
  attach "$TMP/small/image"
  umount --lazy "$TMP/small"
  start_target --file "$LOOP" --identity mine
  start_nbdkit timeout=1s
  connect_client "$(uri)"
  for _ in 1 2; do
    expect_answer ok "write 1048576 lost"
    kill "${PIDS[target]}"
    target_fails "writes may be lost"
    start_target --file "$LOOP" --identity mine
    expect_answer "error.*Input/output error" flush
  done

  expect_answer ok "write 0 kept"
  stop_target
  start_target --file "$LOOP" --identity mine
  expect_answer ok flush
}

is_at_disk() {
  skua-info "${PIDS[target]}" --format json |
    jq -e "[.. | .at_disk? | numbers] | add >= $1" >/dev/null
}

takes_no_more() { ! timeout 0.5 skua-blk list --connect "$TARGET" --device udp:lo &>/dev/null; }

# mount_cold: sets COLD to a new file system, which lasts while it is in use. Frozen, it holds its
# writes, and nothing that waits for it can be killed. So it is thawed however this test ends.
mount_cold() {
  mkdir cold
  truncate -s 32M image
  mkfs.ext4 -q image
  mount -o loop image cold || skip "needs a loop device"
  exec 4<cold
  umount --lazy cold
  COLD=/proc/self/fd/4/.
  setsid bash -c "tail --pid=$$ -s 0.1 -f /dev/null; fsfreeze --unfreeze $COLD" &>/dev/null &
  trap 'status=$?; set +e; fsfreeze --unfreeze $COLD 2>/dev/null; (exit $status); clean_up' EXIT
}

case_stuck_disk() {
  need_root "to mount a file system"
  need mkfs.ext4 fsfreeze
  isolate_network stuck_disk
  cd "$TMP"
  mount_cold
  head -c 4M /dev/urandom >data
  local volumes=(--volume "cold=$COLD/disk" --size cold=4M --volume warm=warm --size warm=4M)
  start_target "${volumes[@]}"
  start_nbdkit

  # The other volume goes on, and a stop waits for the writes and answers them.
  fsfreeze --freeze $COLD
  spawn writer nbdcopy --connections=1 --request-size=262144 data "$(uri cold)"
  wait_for 20 is_at_disk 16
  round_trip warm data
  kill "${PIDS[target]}"
  wait_for 20 takes_no_more
  fsfreeze --unfreeze $COLD
  finish target
  finish writer
  cmp data $COLD/disk

  start_target "${volumes[@]}" --stop-timeout 200ms
  fsfreeze --freeze $COLD
  spawn writer nbdcopy --connections=1 --request-size=262144 data "$(uri cold)"
  wait_for 20 is_at_disk 16
  kill "${PIDS[target]}"
  wait_for 20 logged target "is stuck"
  fsfreeze --unfreeze $COLD
  target_fails "the volume cold .* is stuck"
  stop nbdkit KILL
}

# io_uring has 64 lines for the writes of all files, so some of these share one with the stuck file.
case_stuck_among_many() {
  need_root "to mount a file system"
  need mkfs.ext4 fsfreeze
  isolate_network stuck_among_many
  cd "$TMP"
  mount_cold
  head -c 4k /dev/urandom >data
  local many=() i
  for i in {1..200}; do many+=(--volume "v$i=v$i"); done
  truncate -s 4k v{1..200}
  start_target --volume "cold=$COLD/disk" --size cold=4k "${many[@]}"
  start_nbdkit
  fsfreeze --freeze $COLD
  spawn writer nbdcopy --synchronous data "$(uri cold)"
  wait_for 20 is_at_disk 1
  for i in {1..200}; do
    timeout 10 nbdcopy --synchronous data "$(uri "v$i")" || fail "v$i waits for the stuck volume"
  done
  fsfreeze --unfreeze $COLD
  finish writer
}

case_repeats() {
  cd "$TMP"
  skua-info keygen a.key >/dev/null
  truncate -s 1M a b
  DEVICE=udp:lo,key_file=a.key start_target --device udp:lo --file a --file b --size 0 --size 2M \
    --listen "$TARGET"
  local name
  for name in device file size listen; do
    logged target "warning: --$name is given more than once" || fail "no warning of --$name"
  done
  logged target "^Listening on $TARGET with 2 MiB of b$" || fail "the last one does not win"
  logged target "^Keys are off" || fail "it does not say that keys are off"
  expect_exit 0 "warning: --depth" skua-blk bench --connect "$TARGET" --device udp:lo --depth 1 \
    --depth 2 --warm-up 0 --duration 50ms
  expect_exit 2 "--volume: it is given twice" skua-blk bench --volume a --volume b
  expect_exit 2 "--device: it is given twice" skua-blk list --device udp:lo --device udp:lo
  local plugin=(nbdkit -U - --run true "$PLUGIN" "$TARGET" device=udp:lo)
  expect_exit 0 "warning: retry= is given more than once" "${plugin[@]}" retry=1 retry=2
  expect_exit 1 "volume= is given twice" "${plugin[@]}" volume=a volume=b
  expect_exit 1 "keepalive= is given twice" "${plugin[@]}" keepalive=1 keepalive=2
  stop_target
  for name in access cores keepalive stop-timeout; do
    refused 2 "--$name: it is given twice" --ram 1M "--$name" 1s "--$name" 1s
  done

  DEVICE=udp:lo,key_file=a.key start_target --ram 1M --ram 2M
  logged target "warning: --ram" || fail "no warning of --ram"
  logged target "^Keys are on, from a.key" || fail "it does not say that keys are on"
}

# refused_later NAME PATTERN ARGUMENT...: a target waits 3 s for a lock, so these run side by side.
# `finish NAME` gives the verdict.
refused_later() {
  mkdir "$TMP/$1.out"
  spawn "$1" refused_in "$TMP/$1.out" "${@:2}"
}
refused_in() { TMP=$1 TARGET=127.0.0.1:0 refused 1 "${@:2}"; }

case_loop_users() {
  need_root "to mount a file system"
  need mkfs.ext4
  isolate_network loop_users
  cd "$TMP"
  truncate -s 4M under_served served mounted
  attach under_served
  local served_loop=$LOOP
  attach under_served
  local twin=$LOOP
  attach served
  local idle=$LOOP
  mkfs.ext4 -q mounted
  attach mounted
  mkdir folder
  mount "$LOOP" folder || skip "needs to mount a loop device"
  exec 4<folder
  umount --lazy folder

  # A loop device that is only attached stops nothing.
  start_target --volume a="$served_loop" --volume b=served
  refused_later file "under_served is locked" --file under_served
  refused_later twin "shares its bytes with $served_loop," --file "$twin"
  refused_later loop "is backed by .*/served, which is locked" --file "$idle"
  refused_later mount "shares its bytes with $LOOP, which is mounted" --file mounted --size 8M
  local name
  for name in file twin loop mount; do finish $name; done
  expect "$(stat -c %s mounted)" 4194304
  stop_target
  start_target --volume a=under_served --volume b=mounted --read-only-volume b
}

case_loop_parts() {
  cd "$TMP"
  truncate -s 4M image
  attach image --sizelimit 2M
  start_target --file "$LOOP"
  attach image --offset 2M
  spawn second skua-blk serve --listen 127.0.0.1:0 --device udp:lo --file "$LOOP"
  wait_for 20 logged second Listening
}

case_read_only_device() {
  truncate -s 4M "$TMP/image"
  attach "$TMP/image" --read-only
  start_target --file "$LOOP"
  logged target "is a read-only device" || fail "it does not say so"
  expect "$(list 'map(.read_only)')" "[true]"
  stop_target
}

case_unknown_key_ids() {
  cd "$TMP"
  local id
  id=$(skua-info keygen a.key)
  printf '%s\r' "# Rules" "$id write db" "00000000000000aa read db" "* read db" >rules
  DEVICE=udp:lo,key_file=a.key
  start_target --ram db=1M --access rules
  logged target "rules: line 3: no key in a.key has the id 00000000000000aa" || fail "no warning"
  expect "$(grep -c warning target.log)" 1
  sees a.key '[["db",false]]'
  echo "00000000000000bb read db" >>rules
  wait_for 20 logged target "line 5: no key in a.key has the id 00000000000000bb"
}

case_failed_start() {
  cd "$TMP"
  echo contents >old
  touch -d 2020-01-01 old
  ln -s behind link
  local before volumes=(--file old --size 1G --volume n=new --size n=1G --volume l=link --size l=1M)
  before=$(stat -c '%s %Y' old)
  unchanged() {
    expect "$(stat -c '%s %Y' old)" "$before"
    [[ ! -e new && ! -e behind && -L link ]] || fail "a file was left, or the link was removed"
  }
  refused 1 "nope does not exist" "${volumes[@]}" --volume z=nope
  unchanged
  expect_exit 1 "cannot extend" prlimit --fsize=65536 skua-blk serve --listen "$TARGET" \
    --device udp:lo --file new --size 1G
  unchanged
  start_target --ram 1M
  refused 1 "$TARGET|in use" "${volumes[@]}"
  unchanged
  stop_target
  start_target "${volumes[@]}"
  stop_target
  expect "$(stat -c %s old new behind | xargs)" "1073741824 1073741824 1048576"
}

case_advice() {
  expect_exit 2 "--listen HOST:PORT is needed.*--volume NAME=PATH" skua-blk serve
  refused 2 "ambiguous: write a time as .*2s" --ram 1M --stop-timeout 30
  truncate -s 0 "$TMP/empty"
  attach "$TMP/empty"
  refused 1 "no file or medium attached" --file "$LOOP"
  refused 1 "no file or medium attached" --file "$LOOP" --size 1M
}

case_unit() {
  need systemd-analyze
  sed "s|^ExecStart=[^ ]*|ExecStart=$SKUA_BUILD/apps/skua-blk|" \
    "$SKUA_BUILD/apps/blk/serve/skua-blk.service" >"$TMP/skua-blk.service"
  local said
  said=$(systemd-analyze verify --man=no "$TMP/skua-blk.service" 2>&1) || fail "$said"
  [[ $said != *skua-blk* ]] || fail "$said"
}

"case_$1"
