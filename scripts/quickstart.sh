#!/usr/bin/env bash
# Sets up the environment, then preprocesses, trains, decodes and shows the result.
set -euo pipefail

usage() {
    cat <<'END'
usage: scripts/quickstart.sh [options]

  --arch NAME    a tree model (default: seq2drnn_attn_small), or a graph model such as sgbd_small
  --data DIR     a real corpus in place of the synthetic one: train, valid and test* files, each as
                 .SRC and .TGT, with .TGT.tree for a tree model or .SRC.conllu for a graph model
  --parser NAME, --parser-model NAME_OR_DIR
                 make those parses from DIR's raw files, as fairseq-syntax parse does with these flags
  --source-lang SRC, --target-lang TGT    default: de and en
  --bert NAME    the encoder of a graph model (default: google-bert/bert-base-german-cased)
  --epochs N     default: 6 for a tree model, 3 for a graph model
  --output DIR   where to make this run's folder (default: runs)
END
}

arch=seq2drnn_attn_small corpus='' source=de target=en epochs='' output=runs
bert=google-bert/bert-base-german-cased parser=() extras=examples
while [ $# -gt 0 ]; do
    case $1 in -h | --help) usage && exit ;; --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;; esac
    [ $# -ge 2 ] || { usage >&2 && exit 2; }
    case $1 in
        --arch) arch=$2 ;;
        --data) corpus=$2 ;;
        --source-lang) source=$2 ;;
        --target-lang) target=$2 ;;
        --parser | --parser-model) parser+=("$1" "$2") ;;
        --bert) bert=$2 ;;
        --epochs) epochs=$2 ;;
        --output) output=$2 ;;
        *) usage >&2 && exit 2 ;;
    esac
    case "$1 $2" in "--parser "spacy | "--parser "stanza | "--parser "hanlp) extras+=,$2 ;; esac
    shift 2
done
source "$(dirname "$0")/environment.sh" $extras

case $arch in
    seq2drnn*)
        layers=(--target-trees) parsed=$target kind=constituents ending=tree
        training=(--criterion tree_cross_entropy --lr 8e-3)
        epochs=${epochs:-6}
        ;;
    sgb[cd]* | bert_transformer*)
        layers=(--source-graphs --bert "$bert") parsed=$source kind=dependencies ending=conllu
        training=(--criterion label_smoothed_cross_entropy --lr 2e-3 --bert-layers 1 --freeze-bert)
        epochs=${epochs:-3}
        ;;
    *) fail "unknown --arch $arch; see docs/models.md" ;;
esac
[ -z "$corpus" ] || [ -d "$corpus" ] || fail "--data $corpus is not a folder"
mkdir -p "$output"
run=$(mktemp -d "$output/quickstart.XXXX")
decoding=(--beam 5 --max-len-a 1.5 --max-len-b 10 --post-process sentencepiece --scoring sacrebleu)
case $arch in
    seq2drnn*) decoding+=(--tree-output "$run/test.trees") ;;
    *) training+=(--bert-cache "$run/cache") ;;
esac

if [ -z "$corpus" ]; then
    corpus=$run/synthetic title="the synthetic corpus"
    python "$REPOSITORY/examples/common/synthetic/generate.py" "$corpus"
else
    title=$corpus
fi
tests=("$corpus"/test*."$source"*)
test=${tests[0]%."$source"*}
plugin=("$run/data" --user-dir "$REPOSITORY/fairseq_syntax" --task syntax_translation --num-workers 0)
export PYTHONWARNINGS=ignore

# Runs a fairseq command into a log, of which the end is shown if it fails.
logged() {
    local log=$1
    shift
    "$@" 2>&1 | tee "$log" || { tail -n 5 "$log" >&2 && fail "$1 failed; its log is $log"; }
}

if ((${#parser[@]})); then
    echo "== Parsing $title"
    mkdir "$run/parsed"
    for prefix in "$corpus/train" "$corpus/valid" "$test"; do
        cp "$prefix".{"$source","$target"} "$run/parsed"
        text=$run/parsed/${prefix##*/}.$parsed
        fairseq-syntax parse "$text" -o "$text.$ending" --lang "$parsed" --kind $kind "${parser[@]}"
    done
    corpus=$run/parsed test=$run/parsed/${test##*/}
elif [[ ! -e $corpus/train.$parsed.$ending && ! -e $corpus/train.$parsed.$ending.gz ]]; then
    fail "there is no $corpus/train.$parsed.$ending; pass --parser or --parser-model to make it"
fi

echo "== Preprocessing $title"
fairseq-syntax preprocess -s "$source" -t "$target" "${layers[@]}" --vocab-size 4000 \
    --trainpref "$corpus/train" --validpref "$corpus/valid" --testpref "$test" --destdir "$run/data"

echo "== Training $arch for $epochs epochs"
logged "$run/train.log" fairseq-train "${plugin[@]}" --arch "$arch" "${training[@]}" \
    --share-decoder-input-output-embed --dropout 0.1 --label-smoothing 0.1 --batch-size 48 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr-scheduler inverse_sqrt --warmup-updates 100 \
    --clip-norm 1 --max-epoch "$epochs" --save-dir "$run" --no-epoch-checkpoints --log-format simple |
    while IFS= read -r line; do
        if [[ $line =~ \|\ valid\ \|\ (epoch\ [0-9]+).*\|\ ppl\ ([0-9.]+) ]]; then
            echo "${BASH_REMATCH[1]}: validation perplexity ${BASH_REMATCH[2]}"
        fi
    done

echo "== Translating held-out sentences of $title"
logged "$run/test.log" fairseq-generate "${plugin[@]}" --path "$run/checkpoint_best.pt" \
    "${decoding[@]}" >/dev/null
python "$REPOSITORY/scripts/show_translations.py" "$run/test.log" "$run/test.trees" "$title"
echo "The data, checkpoints and logs are in $run"
