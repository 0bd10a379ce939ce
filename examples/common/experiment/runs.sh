# Trains each system of a table with each seed, decodes, and compares them. A recipe sources this
# file and sets the variables below. examples/translation/news/README.md explains the settings in capitals.
#
#   work, table      the folder for everything, and the table's name
#   data, pairs      the data folder, and its number of training pairs
#   systems          their names, with the baseline first; `control` names the control, if any
#   epochs, more     the default for EPOCHS, and further flags for fairseq-train
examples=$(dirname "${BASH_SOURCE[0]}")/..
source "$examples/experiment/systems.sh"
batch=${BATCH:-64} seeds=${SEEDS:-1 2 3} split=${SPLIT:-test} control=
plugin=(--user-dir "$examples/../../fairseq_syntax" --task syntax_translation --num-workers 0)

fail() { echo "error: $*" >&2 && exit 2; }

[[ ${EPOCHS:-1} =~ ^[1-9][0-9]*$ ]] || fail "EPOCHS must be a positive whole number, not $EPOCHS"
[[ $batch =~ ^[1-9][0-9]*$ ]] || fail "BATCH must be a positive whole number, not $batch"
[[ $seeds =~ ^\ *[0-9][0-9\ ]*$ ]] || fail "SEEDS must be whole numbers between spaces, not $seeds"
[[ $split = test || $split = valid ]] || fail "SPLIT must be test or valid, not $split"

# whole FILE COMMAND...: the file appears only once the command has printed all of it.
whole() {
    "${@:2}" >"$1.part"
    mv "$1.part" "$1"
}

# make_data FLAGS...
make_data() {
    [ -e "$data/syntax.json" ] || fairseq-syntax preprocess -t en --destdir "$data" "$@"
}

# run_systems SPLIT...: trains what is missing, and decodes these splits of the data folder.
run_systems() {
    local seed system name out own
    for system in ${SYSTEMS-}; do
        [[ " ${systems[*]} " = *" $system "* ]] || fail "SYSTEMS: $table has ${systems[*]}, not $system"
    done
    for seed in $seeds; do
        for system in ${SYSTEMS-${systems[*]}}; do
            out=$work/${NAME:-$table}/$system/$seed
            describe "$system"
            own=TRAIN_$system && read -ra own <<<"${!own-}"
            train --seed "$seed" "${training[@]}" ${more[@]+"${more[@]}"} ${own[@]+"${own[@]}"}
            own=DECODE_$system && read -ra own <<<"${!own-}"
            for name in "$@"; do decode "$name" "${decoding[@]}" ${own[@]+"${own[@]}"}; done
        done
    done
}

# Every system gets the same batches and schedule. The rate falls to zero, so the last checkpoint is
# the one to use, and a run cannot be lengthened afterwards.
train() {
    local last=${EPOCHS:-$epochs}
    local updates=$((last * ((pairs + batch - 1) / batch)))
    local flags=(
        --share-decoder-input-output-embed --label-smoothing 0.1 --optimizer adam
        --adam-betas '(0.9, 0.98)' --clip-norm 1 --lr 2e-3 --lr-scheduler polynomial_decay
        --warmup-updates $((updates < 4000 ? updates / 10 : 400)) --total-num-update $updates
        --batch-size $batch --required-batch-size-multiple 1 --max-epoch "$last" "$@"
    )
    local settings=${flags[*]}
    settings=${settings//"--bert-cache $work/cache "/} # The folder may be moved, or spelt otherwise.
    if [ -e "$out/checkpoint_last.pt" ]; then
        [ "$(<"$out/train.flags")" = "$settings" ] ||
            fail "$out was begun with other settings (see train.flags there); remove it, or set NAME"
        [ ! -e "$out/trained" ] || return 0
    fi
    mkdir -p "$out"
    rm -f "$out/trained" "$out"/*.generate.flags
    echo "$settings" >"$out/train.flags"
    echo "Training $out; see train.log there."
    fairseq-train "$data" "${plugin[@]}" "${flags[@]}" --save-dir "$out" --no-epoch-checkpoints \
        --log-format simple >>"$out/train.log"
    touch "$out/trained"
}

# decode SPLIT FLAGS...: does so again only if the flags have changed.
decode() {
    local stem=$out/$1 flags=("${@:2}")
    [ -e "$stem.log" ] && [ "$(cat "$stem.generate.flags" 2>/dev/null)" = "${flags[*]}" ] && return
    rm -f "$stem.generate.flags"
    whole "$stem.log" fairseq-generate "$data" "${plugin[@]}" --path "$out/checkpoint_last.pt" \
        --gen-subset "$1" --post-process sentencepiece --scoring sacrebleu --batch-size 64 \
        ${has_trees:+--tree-output "$stem.trees"} "${flags[@]}"
    echo "${flags[*]}" >"$stem.generate.flags"
    echo "$out: $(tail -n 1 "$stem.log")"
}

# report NAME SPLIT SOURCE REFERENCE: unless SYSTEMS has chosen only a part of the table.
report() {
    [ -z "${SYSTEMS+chosen}" ] || return 0
    local runs=$work/${NAME:-$table} outputs=() system seed
    for system in "${systems[@]}"; do
        describe "$system"
        outputs+=(--system "$system")
        for seed in $seeds; do outputs+=("$runs/$system/$seed/$2.log"); done
        [ -n "$has_trees" ] || continue
        outputs+=(--trees "$system")
        for seed in $seeds; do outputs+=("$runs/$system/$seed/$2.trees"); done
    done
    fairseq-syntax compare "${outputs[@]}" ${control:+--control "$control"} --source "$3" --ref "$4" \
        --metrics bleu,chrf,ribes -o "$runs/report-$1"
}
