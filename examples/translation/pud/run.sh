#!/usr/bin/env bash
# usage: run.sh PUD WORK
# A check of the whole graph pipeline on human parses in three scripts, not an experiment: the 1,000
# sentences of each language are trained on for one epoch, and then translated.
# PUD holds {de,ru,zh,en}_pud-ud-test.conllu, from the Universal Dependencies treebanks.
set -euo pipefail
[ $# -eq 2 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
pud=$1 work=$2
mkdir -p "$work"
sed -n 's/^# text = //p' "$pud/en_pud-ud-test.conllu" >"$work/pud.en"

for source in de ru zh; do
    cp -f "$pud/${source}_pud-ud-test.conllu" "$work/pud.$source.conllu"
    fairseq-syntax preprocess -s "$source" -t en --source-graphs --vocab-size 3000 --overwrite \
        --bert google-bert/bert-base-multilingual-cased --trainpref "$work/pud" --destdir "$work/$source"
    plugin=("$work/$source" --user-dir "$(dirname "$0")/../../../fairseq_syntax" --task syntax_translation)
    fairseq-train "${plugin[@]}" --arch sgbd_small --bert-layers 1 --freeze-bert --gat-edge-labels on \
        --optimizer adam --lr 1e-3 --batch-size 32 --max-epoch 1 \
        --valid-subset train --disable-validation --save-dir "$work/$source" \
        --no-epoch-checkpoints >"$work/$source/train.log"
    fairseq-generate "${plugin[@]}" --path "$work/$source/checkpoint_last.pt" --gen-subset train \
        --beam 1 --max-len-b 10 --batch-size 64 --post-process sentencepiece --scoring sacrebleu \
        --results-path "$work/$source"
    echo "$source: $(grep -c '^D-' "$work/$source/generate-train.txt") sentences translated"
done
