#!/usr/bin/env bash
# usage: reparse.sh TREES [flags for fairseq-syntax parse]
# Compares a decoder's trees with a parser's trees of the same words, as Gū, Shavarani and Sarkar
# (2018) do. TREES is a --tree-output file; TREES.words and TREES.reparsed are written beside it.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
trees=$1
shift

sort -n "$trees" | cut -f2 |
    sed -E 's/\([^ ()]+ ?//g; s/\)//g; s/-LRB-/(/g; s/-RRB-/)/g' >"$trees.words"
fairseq-syntax parse "$trees.words" -o "$trees.reparsed" --overwrite \
    --kind constituents --pretokenized "$@"
fairseq-syntax evalb "$trees.reparsed" "$trees" --gold-tags
