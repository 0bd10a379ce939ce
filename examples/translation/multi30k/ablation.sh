#!/usr/bin/env bash
# usage: ablation.sh CORPUS WORK [flags for fairseq-train]
# Short runs of the small preset with one thing changed, each scored on the validation set.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
corpus=$1 work=$2 more=("${@:3}")

run() {
    NAME=ablation/$1 SPLIT=valid "$(dirname "$0")/run.sh" "$corpus" "$work" seq2drnn_sync_small \
        --dropout 0.1 --lr 6e-3 --lr-scheduler polynomial_decay --warmup-updates 100 \
        --total-num-update 908 --max-epoch 2 --topology-weight 1 "${@:2}" "${more[@]}"
}

run all
run no_promise --promise-context off
run no_connection --syntactic-connection off
run no_words --word-context off
run no_sync --syntactic-connection off --word-context off
run alpha_0.3 --topology-weight 0.3
run alpha_3 --topology-weight 3
