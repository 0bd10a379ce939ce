#!/usr/bin/env bash
# Sets up the environment and runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh" test,stanza,hanlp
cd "$REPOSITORY"
python -m pytest --numprocesses 2 --dist loadfile "$@"
