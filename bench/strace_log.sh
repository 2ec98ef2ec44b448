#!/bin/bash
# How fast --load reads a log of strace.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

# Repeats a real log until it has 100 MB.
make_log() { # NAME STRACE-ARGUMENT...
    "$STRACE" -f -T -o sample "${@:2}" >/dev/null 2>&1
    local copies=$((100000000 / $(stat -c %s sample) + 1))
    while ((copies--)); do
        cat sample
    done >"$1.log"
}

load_seconds() {
    seconds "$LATTRACE" --load "$1.log"
}

echo 'Loading logs of strace'
archive=(sh -c "tar -cf - -C '$SOURCE_DIR' base cli report tracer | cat")
make_log terse "${archive[@]}"
make_log detailed -ttt -yy "${archive[@]}"
make_log forking -ttt -yy sh -c 'seq 100 | xargs -P 4 -n 1 env true'
interleave load_seconds terse detailed forking
for kind in terse detailed forking; do
    result "$kind log" "$(stat -c %s "$kind.log") / 1e6 / ${median[$kind]}" MB/s '>= 100'
done
