#!/usr/bin/env bash
# usage: scripts/quickstart.sh [DIR]
# Sets up the environment, and runs a small experiment on a synthetic corpus in DIR, by default
# runs/quickstart. It then shows some translations and a tree. A stopped run resumes.
set -euo pipefail
[[ $# -le 1 && ${1-} != -* ]] || { sed -n '2,4s/^# //p' "$0" >&2 && exit 2; }
run=${1:-runs/quickstart}
source "$(dirname "$0")/environment.sh" ""

python "$REPOSITORY/examples/common/synthetic/generate.py" "$run/corpus" --train 2000 --valid 50 --test 100
fairseq-syntax experiment -s de -t en \
    --trainpref "$run/corpus/train" --validpref "$run/corpus/valid" --testpref "$run/corpus/test" \
    --systems seq2drnn_attn --seeds 1 --max-epoch 4 --batch-size 16 --jobs 2 -o "$run"
python "$REPOSITORY/scripts/show_translations.py" "$run"/runs/seq2drnn_attn/*/seed-1/test-*.{txt,tree}
echo "The LSTM needs far more updates than these, so the scores only show what a report looks like."
echo "The report is $run/report.html, and $run/commands.sh holds the commands that were run."
