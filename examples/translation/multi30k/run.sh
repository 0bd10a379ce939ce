#!/usr/bin/env bash
# usage: run.sh CORPUS WORK MODEL [flags for fairseq-train]
# Trains one model on Multi30k de-en and decodes test2016. A stopped run resumes.
# NAME=N keeps the run in WORK/N, not WORK/MODEL. SPLIT=valid decodes the validation set.
# TARGET=de translates the other way, into German dependencies; give it a WORK of its own.
set -euo pipefail
[ $# -ge 3 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
corpus=$1 work=$2 model=$3
shift 3
out=$work/${NAME:-$model} split=${SPLIT:-test}
source=de target=en layers=(--target-trees) parses=$out/$split.trees
[ "${TARGET:-en}" = en ] || source=en target=de layers=(--target-dependencies) parses=$out/$split.conllu
plugin=(--user-dir "$(dirname "$0")/../../../fairseq_syntax" --num-workers 0)
task=syntax_translation
decoding=(--beam 5 --max-len-a 1.5 --max-len-b 10)

# The recurrent models share their data and all these settings.
data=$work/trees
recurrent=(
    --dropout 0.2 --optimizer adam --lr 2e-3 --lr-scheduler inverse_sqrt --warmup-updates 400
    --batch-size 64 --max-epoch 6
)
# So do the Transformers, the models with a frozen BERT, and those that go on to fine-tune it.
transformer=(
    --encoder-normalize-before --decoder-normalize-before --dropout 0.1 --optimizer adam
    --lr 2e-3 --lr-scheduler polynomial_decay --warmup-updates 300 --total-num-update 2724
    --batch-size 64 --max-epoch 6
)
frozen=(
    --bert-layers 4 --freeze-bert --bert-cache "$work/cache" --optimizer adam --batch-size 64
    --lr 2e-3 --lr-scheduler polynomial_decay --warmup-updates 300 --total-num-update 1362
    --max-epoch 3 --criterion label_smoothed_cross_entropy
)
tuned=(
    --bert-layers 4 --finetune-from-model "$work/${model%_*}/checkpoint_last.pt"
    --optimizer grouped_adam --bert-lr-scale 0.2 --batch-size 32
    --lr 3e-4 --lr-scheduler polynomial_decay --warmup-updates 40 --total-num-update 300
    --max-update 300 --criterion label_smoothed_cross_entropy
)
trees=(--criterion tree_cross_entropy --topology-weight 1)
case $model in
    transformer)
        task=translation
        decoding+=(--beam 10 --lenpen 1.5)
        training=("${transformer[@]}" --arch transformer --criterion label_smoothed_cross_entropy)
        for side in encoder decoder; do
            training+=("--$side-"{layers=2,embed-dim=256,ffn-embed-dim=512,attention-heads=4})
        done
        ;;
    seq2drnn_transformer)
        decoding+=(--beam 10 --lenpen 1.1)
        training=("${transformer[@]}" "${trees[@]}" --arch seq2drnn_transformer_small)
        ;;
    seq2drnn_transformer_warm)
        decoding+=(--beam 10 --lenpen 1.25)
        training=(
            "${transformer[@]}" "${trees[@]}" --arch seq2drnn_transformer_small
            --init-from-transformer "$work/transformer/checkpoint_last.pt"
            --lr 1.5e-3 --warmup-updates 50 --total-num-update 908 --max-epoch 2
        )
        ;;
    syntax_transformer)
        decoding+=(--beam 10 --lenpen 1.5 --tree-output "$parses")
        training=(
            --arch syntax_transformer --criterion syntax_cross_entropy --freeze-transformer
            --init-from-transformer "$work/transformer/checkpoint_last.pt"
            --transformer-cache "$work/cache" --optimizer adam --batch-size 64 --max-epoch 5
            --lr 8e-3 --lr-scheduler polynomial_decay --warmup-updates 50 --total-num-update 2270
        )
        ;;
    sgb_seq2drnn) training=("${frozen[@]}" "${trees[@]}" --arch sgb_seq2drnn_small) ;;
    seq2drnn*) training=("${recurrent[@]}" --criterion tree_cross_entropy --arch "$model") ;;
    paper) training=("${recurrent[@]}" "${trees[@]}" --arch seq2drnn_sync --promise-context off) ;;
    lstm | string_to_tree)
        task=translation
        training=(
            "${recurrent[@]}" --arch lstm --criterion label_smoothed_cross_entropy
            --encoder-bidirectional --encoder-layers 2 --decoder-layers 2
            --encoder-embed-dim 256 --decoder-embed-dim 256 --decoder-out-embed-dim 256
        )
        ;;
    bert_transformer | sgbc | sgbd) training=("${frozen[@]}" --arch "${model}_small") ;;
    sgb[cd]_random) training=("${frozen[@]}" --arch "${model%_*}_small" --graph-control random) ;;
    *_tuned) training=("${tuned[@]}" --arch "${model%_*}_small") ;;
    *) echo "error: unknown model $model; see examples/translation/multi30k/README.md" >&2 && exit 2 ;;
esac
case $model in bert* | sgb*)
    data=$work/graphs layers+=(--source-graphs --bert google-bert/bert-base-german-cased) ;;
esac
case $model in *seq2drnn* | paper) decoding+=(--tree-output "$parses") ;; esac

[ -e "$data" ] || fairseq-syntax preprocess -s $source -t $target "${layers[@]}" --vocab-size 4000 \
    --trainpref "$corpus/train" --validpref "$corpus/valid" --testpref "$corpus/test2016" \
    --destdir "$data" --workers 2
if [ "$model" = string_to_tree ]; then
    [ -e "$work/brackets" ] ||
        python "$(dirname "$0")/../string_to_tree/linearise.py" "$data" "$work/brackets"
    data=$work/brackets decoding+=(--max-len-a 5 --max-len-b 40)
fi

fairseq-train "$data" "${plugin[@]}" --task "$task" "${training[@]}" \
    --share-decoder-input-output-embed --label-smoothing 0.1 --adam-betas '(0.9, 0.98)' \
    --clip-norm 1 --seed 1 --save-dir "$out" --no-epoch-checkpoints --log-format simple "$@"

fairseq-generate "$data" "${plugin[@]}" --task "$task" --path "$out/checkpoint_last.pt" \
    "${decoding[@]}" --batch-size 64 --gen-subset "$split" --results-path "$out"

# Join the pieces, less any brackets, and score against the raw references.
grep '^H-' "$out/generate-$split.txt" | sort -t- -k2,2n | cut -f3 |
    sed -E 's/(^| )[()][^ ]*▁//g; s/ //g; s/▁/ /g; s/^ +//' >"$out/$split.$target"
fairseq-syntax score "$out/$split.$target" --ref "$corpus/${split/test/test2016}.$target"
