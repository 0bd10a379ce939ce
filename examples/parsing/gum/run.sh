#!/usr/bin/env bash
# usage: run.sh TREEBANK WORK scratch|bert|paper [flags for fairseq-train]
# Trains one parser on TREEBANK/{train,dev,test}.ptb and scores it. A stopped run resumes.
set -euo pipefail
[ $# -ge 3 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
treebank=$1 work=$2 model=$3
shift 3
plugin=(
    "$work/data" --user-dir "$(dirname "$0")/../../../fairseq_syntax" --task constituency_parsing
    --num-workers 0
)
case $model in
    scratch) training=(--arch seq2drnn_parser_small) ;;
    paper)
        training=(--arch seq2drnn_parser_small --next-word off --{validate,save}-interval=4)
        ;;
    bert)
        training=(
            --arch bert_parser_small --bert-layers 8 --freeze-bert --bert-cache "$work/cache"
            --total-num-update 1404 --max-epoch 12
        )
        ;;
    *) echo "error: unknown model $model; choose scratch, bert or paper" >&2 && exit 2 ;;
esac

[ -e "$work/data" ] || fairseq-syntax preprocess --treebank -s en --destdir "$work/data" \
    --trainpref "$treebank/train" --validpref "$treebank/dev" --testpref "$treebank/test" \
    --vocab-size 1500 --nwordstgt 2000 --bert google-bert/bert-base-cased

fairseq-train "${plugin[@]}" --criterion tree_cross_entropy --tag-weight 1 --topology-weight 1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 4e-3 --clip-norm 1 --batch-size 32 \
    --lr-scheduler polynomial_decay --warmup-updates 100 --total-num-update 2320 --max-epoch 20 \
    --best-checkpoint-metric f1 --maximize-best-checkpoint-metric \
    --validate-interval 2 --save-interval 2 --no-epoch-checkpoints \
    --seed 1 --save-dir "$work/$model" --log-format simple "${training[@]}" "$@"

score() {
    local trees=$work/$model/$1.trees
    shift
    fairseq-generate "${plugin[@]}" --path "$work/$model/checkpoint_best.pt" --beam 10 \
        --batch-size 64 --results-path "$work/$model" --tree-output "$trees" "$@"
    fairseq-syntax evalb "$treebank/test.ptb" "$trees" --gold-tags
}
score test
[ "$model" != paper ] || score free --free-decoding --max-len-a 1 --max-len-b 10
