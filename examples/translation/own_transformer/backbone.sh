#!/usr/bin/env bash
# usage: backbone.sh CORPUS WORK [flags for fairseq-train]
# Stands in for the pipeline that you already have, in the style of fairseq's IWSLT14 example:
# Moses's tokeniser, lower case, joint BPE, a data-bin and a stock Transformer. A stopped run resumes.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
corpus=$1 work=$2
shift 2
text=$work/text

if [ ! -e "$work/data-bin/test.de-en.en.idx" ]; then
    rm -rf "$work/data-bin"
    mkdir -p "$text"
    for name in {train,valid,test2016}.{de,en}; do
        sacremoses --quiet --language "${name#*.}" tokenize <"$corpus/$name" |
            python -c 'import sys; sys.stdout.writelines(map(str.lower, sys.stdin))' >"$text/$name.tok"
    done
    cat "$text"/train.{de,en}.tok | subword-nmt learn-bpe --symbols "${MERGES:-6000}" >"$text/code"
    for name in {train,valid,test2016}.{de,en}; do
        subword-nmt apply-bpe --codes "$text/code" <"$text/$name.tok" >"$text/$name"
    done
    fairseq-preprocess -s de -t en --destdir "$work/data-bin" \
        --trainpref "$text/train" --validpref "$text/valid" --testpref "$text/test2016"
fi

# With --user-dir, fairseq can read its own checkpoints on torch 2.6 and later, and so can resume.
fairseq-train "$work/data-bin" --user-dir "$(dirname "$0")/../../../fairseq_syntax" --num-workers 0 \
    --arch transformer --{en,de}coder-{layers=2,embed-dim=256,ffn-embed-dim=512,attention-heads=4} \
    --{en,de}coder-normalize-before --share-decoder-input-output-embed --dropout 0.1 \
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 1 --lr 2e-3 \
    --lr-scheduler polynomial_decay --warmup-updates 300 --total-num-update 2724 \
    --batch-size 64 --max-epoch 6 --seed 1 \
    --save-dir "$work/transformer" --no-epoch-checkpoints --log-format simple "$@"
