#!/usr/bin/env bash
# usage: run.sh WSJ WORK [flags for fairseq-train]
# Seq2DRNN with SynC as a parser, as in Gū, Shavarani and Sarkar (2018): 3 layers of 256, batches
# of 64, Adam, early stopping, and free greedy decoding of section 23. The rest is our choice.
# WSJ is the Penn Treebank's parsed/mrg/wsj, with a folder for each section.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
wsj=$1 work=$2
shift 2
plugin=("$work/data" --user-dir "$(dirname "$0")/../../../fairseq_syntax" --task constituency_parsing)

if [ ! -e "$work/data" ]; then
    mkdir -p "$work"
    cat "$wsj"/{0[2-9],1[0-9],2[01]}/*.mrg >"$work/train.mrg"
    cat "$wsj"/22/*.mrg >"$work/valid.mrg"
    cat "$wsj"/23/*.mrg >"$work/test.mrg"
    fairseq-syntax preprocess --treebank -s en --destdir "$work/data" \
        --trainpref "$work/train" --validpref "$work/valid" --testpref "$work/test"
fi

fairseq-train "${plugin[@]}" --arch seq2drnn_parser --next-word off --criterion tree_cross_entropy \
    --topology-weight 1 --optimizer adam --lr 1e-3 --clip-norm 1 --batch-size 64 --patience 5 \
    --best-checkpoint-metric f1 --maximize-best-checkpoint-metric \
    --save-dir "$work" --no-epoch-checkpoints "$@"

score() {
    local trees=$work/$1.trees
    shift
    echo "== $trees"
    fairseq-generate "${plugin[@]}" --path "$work/checkpoint_best.pt" --results-path "$work" \
        --tree-output "$trees" "$@"
    fairseq-syntax evalb "$work/test.mrg" "$trees" --gold-tags
}
score free --free-decoding --beam 1
score forced --beam 10
