#!/bin/bash
# What the pictures cost beside the text report, on a run with many processes, files and stacks.
# shellcheck source=bench/lib.sh
. "$(dirname "$0")/lib.sh"

# shellcheck disable=SC2016
"$LATTRACE" -f -k -o run.json bash -c \
    'for i in {1..100}; do ls -l /usr/bin/[a-c]* >"list$i"; done' 2>/dev/null

render() {
    seconds "$LATTRACE" --load run.json -o "report.$1"
}

echo "Pictures of a saved run of 100 processes with stacks"
interleave render txt html svg folded
for format in html svg folded; do
    result "$format, beside text" "${median[$format]} / ${median[txt]}" 'x the time' '<= 2'
done
result 'size of the page' "$(stat -c %s report.html) / 1048576" MiB '<= 4'
