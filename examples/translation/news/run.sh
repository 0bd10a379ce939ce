#!/usr/bin/env bash
# usage: run.sh CORPUS WORK trees|graphs|graphs-zh|graphs-ru|teacher [flags for fairseq-train]
# Goes from raw news text to one table's reports. Repeat the command to resume it.
# README.md lists the settings, such as EPOCHS and SEEDS.
set -euo pipefail
[ $# -ge 3 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
corpus=$1 work=$2 table=$3 more=("${@:4}")
source "$(dirname "$0")/../../common/experiment/runs.sh"
source "$(dirname "$0")/text.sh"

language=de bert=
case $table in
    trees) epochs=10 systems=(lstm seq2drnn_{sync,attn,attn_control}) control=seq2drnn_attn_control ;;
    teacher) epochs=12 systems=(stock taught control) control=control ;;
    graphs)
        epochs=6 systems=(bert_transformer sgbc sgbd sgbc_random) control=sgbc_random
        bert=google-bert/bert-base-german-cased
        ;;
    graphs-zh) epochs=6 systems=(bert_transformer sgbc) language=zh bert=google-bert/bert-base-chinese ;;
    graphs-ru)
        epochs=6 systems=(bert_transformer sgbc) language=ru
        bert=google-bert/bert-base-multilingual-cased
        ;;
    *) fail "unknown table $table; choose trees, graphs, graphs-zh, graphs-ru or teacher" ;;
esac
text=$work/text/$language-en data=$work/data/$table tests=$text/test

gather_text
case $table in
    trees)
        parse_target train valid
        layers=(--target-trees)
        ;;
    teacher)
        parse_target train valid
        parse_source train valid
        layers=(--target-trees --source-dependencies)
        ;;
    graphs*)
        gather_pud
        parse_source train valid test pud
        layers=(--source-graphs --bert "${BERT:-$bert}") tests+=,$text/pud
        ;;
esac
make_data -s $language "${layers[@]}" --vocab-size 8000 \
    --trainpref "$text/train" --validpref "$text/valid" --testpref "$tests"
pairs=$(wc -l <"$text/train.en")

# The data folder calls PUD test1. Its report takes the relations from the human parses.
splits=("$split")
[[ -z $bert || $split = valid ]] || splits+=(test1)
run_systems "${splits[@]}"
report "$split" "$split" "$text/$split.$language${bert:+.conllu}" "$text/$split.en"
[ ${#splits[@]} = 1 ] || report pud test1 "$text/pud.gold.conllu" "$text/pud.en"
