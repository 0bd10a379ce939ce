#!/usr/bin/env bash
# usage: teacher.sh CORPUS WORK [flags for fairseq-train]
# Does syntax teach a Transformer that has little data? Trains a stock one, a taught one and its
# control on the first PAIRS (5000) pairs of Multi30k, and compares them. A stopped run resumes.
# It takes the settings of examples/translation/news/run.sh, such as EPOCHS and SEEDS.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2s/^# //p' "$0" >&2 && exit 2; }
corpus=$1 work=$2 more=("${@:3}") pairs=${PAIRS:-5000}
source "$(dirname "$0")/../../common/experiment/runs.sh"
table=teacher-$pairs systems=(stock taught control) control=control epochs=30 dropout=0.3
text=$work/text/$table data=$work/data/$table

[[ $pairs =~ ^[1-9][0-9]*$ ]] || fail "PAIRS must be a positive whole number, not $pairs"
for file in "$corpus"/train.{de,en,de.conllu,en.tree}; do
    [ -e "$file" ] || fail "there is no $file; see examples/translation/multi30k/prepare.sh"
done
[ "$pairs" -le "$(wc -l <"$corpus/train.en")" ] || fail "$corpus has fewer than $pairs pairs"

if [ ! -e "$text/train.de.conllu" ]; then
    mkdir -p "$text"
    for file in train.{de,en,en.tree}; do head -n "$pairs" "$corpus/$file" >"$text/$file"; done
    whole "$text/train.de.conllu" \
        awk -v RS= -v ORS='\n\n' -v n="$pairs" 'NR <= n' "$corpus/train.de.conllu"
fi
make_data -s de --target-trees --source-dependencies --vocab-size 2000 \
    --trainpref "$text/train" --validpref "$corpus/valid" --testpref "$corpus/test2016"

run_systems "$split"
scored=$corpus/${split/test/test2016}
report "$split" "$split" "$scored.de" "$scored.en"
