#!/usr/bin/env bash
# usage: add_trees.sh CORPUS WORK [flags for fairseq-train]
# Gives trees to the data-bin and the Transformer that backbone.sh left in WORK. A stopped run resumes.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
corpus=$1 work=$2
shift 2
data=$work/data-bin out=$work/syntax_transformer
plugin=(--user-dir "$(dirname "$0")/../../../fairseq_syntax" --task syntax_translation --num-workers 0)

[ -e "$data/syntax.json" ] || fairseq-syntax preprocess -s de -t en --workers 2 \
    --trainpref "$corpus/train" --validpref "$corpus/valid" \
    --destdir "$data" --add-layers --target-trees \
    --tokenizer moses --moses-no-dash-splits --lowercase --bpe subword_nmt --bpe-codes "$work/text/code"

fairseq-train "$data" "${plugin[@]}" --arch syntax_transformer --criterion syntax_cross_entropy \
    --init-from-transformer "$work/transformer/checkpoint_last.pt" --freeze-transformer \
    --transformer-cache "$work/cache" --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 1 \
    --lr 8e-3 --lr-scheduler polynomial_decay --warmup-updates 50 --total-num-update 2270 \
    --batch-size 64 --max-epoch 5 --seed 1 \
    --save-dir "$out" --no-epoch-checkpoints --log-format simple "$@"

generate() {
    fairseq-generate "$data" "${plugin[@]}" --path "$1/checkpoint_last.pt" --results-path "$1" \
        --batch-size 64 --post-process subword_nmt "${@:2}"
}
generate "$work/transformer"
generate "$out" --tree-output "$out/test.trees"
cmp <(grep '^H-' "$work/transformer/generate-test.txt") <(grep '^H-' "$out/generate-test.txt")
echo "The two models printed the same H- lines."
fairseq-syntax score "$out/generate-test.txt" --ref "$corpus/test2016.en" --lowercase

# The trees that the tagger gives to the validation references, against the parser's.
generate "$out" --gen-subset valid --translations "$corpus/valid.en" --tree-output "$out/valid.trees"
fairseq-syntax evalb "$corpus/valid.en.tree" "$out/valid.trees" --lowercase

rm -rf "$work/model"
fairseq-syntax export "$out/checkpoint_last.pt" --data "$data" -o "$work/model"
head -n 3 "$corpus/test2016.de" | fairseq-syntax translate "$work/model" --format json
