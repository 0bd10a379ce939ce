#!/usr/bin/env bash
# usage: run.sh zh|ru|de CORPUS WORK sgbc|sgbd|bert_transformer [flags for fairseq-train]
# The BERTs and the parser of Dai, Sharoff and de Kamps (2023). The training settings are ours.
# CORPUS holds train, valid and test, each as .SRC and .en.
set -euo pipefail
[ $# -ge 4 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
source=$1 corpus=$2 work=$3 arch=$4
shift 4
case $source in
    zh) bert=hfl/chinese-bert-wwm-ext ;;
    ru) bert=DeepPavlov/rubert-base-cased ;;
    de) bert=google-bert/bert-base-german-cased ;;
    *) echo "error: the source language must be zh, ru or de" >&2 && exit 2 ;;
esac

for text in "$corpus"/{train,valid,test}."$source"; do
    [ -e "$text.conllu" ] ||
        fairseq-syntax parse "$text" -o "$text.conllu" --lang "$source" --kind dependencies --parser hanlp
done
[ -e "$work/data" ] || fairseq-syntax preprocess -s "$source" -t en --source-graphs --bert "$bert" \
    --vocab-size 32000 --destdir "$work/data" --workers 4 \
    --trainpref "$corpus/train" --validpref "$corpus/valid" --testpref "$corpus/test"

fairseq-train "$work/data" --user-dir "$(dirname "$0")/../../../fairseq_syntax" \
    --task syntax_translation --arch "$arch" --share-decoder-input-output-embed \
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 \
    --optimizer grouped_adam --adam-betas '(0.9, 0.98)' --bert-lr-scale 0.05 --bert-freeze-updates 4000 \
    --lr 5e-4 --lr-scheduler inverse_sqrt --warmup-updates 4000 --clip-norm 1 \
    --max-tokens 4096 --update-freq 4 --patience 5 --save-dir "$work/$arch" --no-epoch-checkpoints "$@"

rm -rf "$work/$arch/model"
fairseq-syntax export "$work/$arch/checkpoint_best.pt" --data "$work/data" -o "$work/$arch/model"
fairseq-syntax translate "$work/$arch/model" "$corpus/test.$source.conllu" >"$work/$arch/test.en" ||
    [ $? = 3 ] # A line that is cut off is scored as it is.
sacrebleu "$corpus/test.en" --input "$work/$arch/test.en" --format text
