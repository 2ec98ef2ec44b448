#!/bin/bash
# How fast --load reads a log of strace.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

# Repeats a real log until it has 100 MB.
make_log() { # NAME OPTION...
    "$STRACE" -f -T "${@:2}" -o sample sh -c \
        "tar -cf - -C '$SOURCE_DIR' base cli report tracer | cat; '$FIXTURES/errand' family" \
        >/dev/null 2>&1
    local copies=$((100000000 / $(stat -c %s sample) + 1))
    while ((copies--)); do
        cat sample
    done >"$1.log"
}

load_seconds() {
    seconds "$LATTRACE" --load "$1.log"
}

echo 'Loading logs of strace'
make_log short
make_log detailed -ttt -yy
interleave load_seconds short detailed
for kind in short detailed; do
    result "$kind lines" "$(stat -c %s "$kind.log") / 1e6 / ${median[$kind]}" MB/s '>= 100'
done
