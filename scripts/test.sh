#!/usr/bin/env bash
# Sets up the environment and runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh" test,stanza,hanlp,spacy
cd "$REPOSITORY"
export PYTHONPATH=$REPOSITORY/tests:$REPOSITORY/tests/startup${PYTHONPATH:+:$PYTHONPATH}
python -m pytest --numprocesses 2 --dist worksteal "$@"
