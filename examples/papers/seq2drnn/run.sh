#!/usr/bin/env bash
# usage: run.sh SRC CORPUS WORK [flags for fairseq-train]
# Seq2DRNN with SynC into English, as in Gū, Shavarani and Sarkar (2018): 50,000 whole words,
# 2 layers of 256, batches of 64, Adam, early stopping and greedy search. The rest is our choice.
# CORPUS holds train, valid and test, each as .SRC and .en.
set -euo pipefail
[ $# -ge 3 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
source=$1 corpus=$2 work=$3
shift 3
plugin=("$work/data" --user-dir "$(dirname "$0")/../../../fairseq_syntax" --task syntax_translation)

for text in "$corpus"/{train,valid}.en; do
    [ -e "$text.tree" ] ||
        fairseq-syntax parse "$text" -o "$text.tree" --lang en --kind constituents --parser stanza
done
[ -e "$work/data" ] || fairseq-syntax preprocess -s "$source" -t en --target-trees \
    --whole-words --vocab-size 50000 --destdir "$work/data" --workers 4 \
    --trainpref "$corpus/train" --validpref "$corpus/valid" --testpref "$corpus/test"

fairseq-train "${plugin[@]}" --arch seq2drnn_sync --criterion tree_cross_entropy \
    --promise-context off --optimizer adam --lr 1e-3 --clip-norm 1 --batch-size 64 --patience 3 \
    --save-dir "$work" --no-epoch-checkpoints "$@"

fairseq-generate "${plugin[@]}" --path "$work/checkpoint_best.pt" --beam 1 --results-path "$work" \
    --tree-output "$work/test.trees"
fairseq-syntax score "$work/generate-test.txt" --ref "$corpus/test.en"
