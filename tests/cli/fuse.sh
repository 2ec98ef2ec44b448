# shellcheck shell=bash
# A FUSE mount that can be made to hang. Source lib.sh first.
#
#   start_fuse FILE...   serves copies of the files at $PWD/mnt; sets $fuse_pid
#   "${IN_FUSE[@]}" ...  runs a command where that mount can be seen, as is $fuse_path from anywhere
#   fuse_mode MODE       silent, hold or answer: see tests/fixtures/fuse_server.c
#   fuse_holds NAME      whether a READ, FSYNC, FLUSH or WRITE request has gone unanswered
#
# shellcheck disable=SC2034

start_fuse() {
    need_root
    [[ -c /dev/fuse ]] || skip "this kernel has no FUSE"
    mkdir served mnt
    chmod a+x .
    (($# == 0)) || cp "$@" served
    mkfifo fuse.in
    exec {fuse_input}<>fuse.in
    "$FIXTURES/fuse_server" served mnt <fuse.in >>fuse.out &
    fuse_pid=$!
    # First, as until it ends its clients cannot be killed, and pgrep may hang on them.
    trap 'kill -KILL "$fuse_pid" || true; end_owned' EXIT
    wait_until grep -qs '^ready' fuse.out
    IN_FUSE=(nsenter --target "$fuse_pid" --mount "--wdns=$PWD")
    fuse_path=/proc/$fuse_pid/root$PWD/mnt
}

fuse_mode() {
    : >fuse.out
    echo "$1" >&"$fuse_input"
    wait_until grep -qs "^$1" fuse.out
}

fuse_holds() {
    local -A opcodes=([READ]=15 [WRITE]=16 [FSYNC]=20 [FLUSH]=25)
    grep -qsx "holding ${opcodes[$1]}" fuse.out
}
