#!/usr/bin/env bash
# usage: run.sh TREEBANK WORK constituents|dependencies accurate|quick [flags for fairseq-train]
# Trains bert_tagger on TREEBANK's train and valid (or dev) files, scores it on the test file, and
# exports it to WORK/KIND-SETTING/model. A stopped run resumes. For a language other than English,
# set TREEBANK_LANG and BERT. SPLIT=valid scores the validation file.
set -euo pipefail
[ $# -ge 4 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
treebank=$1 work=$2 kind=$3 setting=$4
shift 4
data=$work/$kind out=$work/$kind-$setting split=${SPLIT:-test}

case $kind in
    constituents) task=constituency_parsing metric=f1 endings="tree ptb mrg" ;;
    dependencies) task=dependency_parsing metric=las endings=conllu ;;
    *) echo "error: unknown kind $kind; choose constituents or dependencies" >&2 && exit 2 ;;
esac
case $setting in
    accurate) model=(--arch bert_tagger --bert-layers 8 --lr 3e-3) ;;
    quick) model=(--arch bert_tagger --bert-layers 2 --lr 3e-3) ;;
    *) echo "error: unknown setting $setting; choose accurate or quick" >&2 && exit 2 ;;
esac

# The treebank's file whose name ends in one of these words, as en_gum-ud-dev.conllu does.
file() {
    for name in "$@"; do for ending in $endings; do for path in "$treebank"/*"$name.$ending"; do
        [ -e "$path" ] && echo "$path" && return
    done; done; done
    echo "error: $treebank has no $1 file of $kind" >&2 && return 2
}
train=$(file train)
valid=$(file valid dev)
test=$(file test)
[ -e "$data" ] || fairseq-syntax preprocess --treebank -s "${TREEBANK_LANG:-en}" --destdir "$data" \
    --trainpref "$train" --validpref "$valid" --testpref "$test" \
    --bert "${BERT:-google-bert/bert-base-cased}"

plugin=("$data" --user-dir "$(dirname "$0")/../../../fairseq_syntax" --task $task --num-workers 0)
fairseq-train "${plugin[@]}" "${model[@]}" --freeze-bert --bert-cache "$work/cache" \
    --criterion syntax_cross_entropy --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 1 \
    --max-tokens 700 --required-batch-size-multiple 1 --lr-scheduler polynomial_decay \
    --warmup-updates 100 --total-num-update 3000 --max-update 3000 \
    --best-checkpoint-metric $metric --maximize-best-checkpoint-metric --no-epoch-checkpoints \
    --validate-interval 3 --save-interval 3 --seed 1 --save-dir "$out" --log-format simple "$@"
[ -e "$out/model" ] || fairseq-syntax export "$out/checkpoint_best.pt" --data "$data" -o "$out/model"

parses=$out/$split.${endings%% *}
fairseq-generate "${plugin[@]}" --path "$out/model/model.pt" --gen-subset "$split" \
    --max-tokens 2000 --results-path "$out" --tree-output "$parses"
case $kind in
    constituents) fairseq-syntax evalb "${!split}" "$parses" --gold-tags ;;
    dependencies) fairseq-syntax las "${!split}" "$parses" ;;
esac
