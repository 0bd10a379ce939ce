#!/usr/bin/env bash
# Installs the last commit on other versions of Python, fairseq and torch, and tests it there.
set -euo pipefail

REPOSITORY=$(cd "$(dirname "$0")/.." && pwd)
HOSTS_DIR=$(realpath -m "${HOSTS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/fairseq-syntax-hosts}")
ALL=(oldest conda pinned hydra13 py312)
TESTS=(
    tests/project/test_installed.py
    tests/stored/test_stored.py
    tests/commands/training/test_hydra.py::test_the_example_trains_the_same_weights_as_its_flags
    tests/unit/compat/test_compat.py::test_a_transformer_saved_by_either_fairseq_loads
    tests/commands/analysis/test_score.py::test_bleu_and_chrf_equal_the_sacrebleu_command
    tests/commands/analysis/test_inspect.py::test_the_command_draws_a_graph_of_any_words
)

usage() {
    cat <<END
usage: scripts/hosts.sh [HOST ...] [-- PYTEST_ARGUMENTS]

Hosts (default: all): ${ALL[*]}
Needs micromamba, git and a C++ compiler. Environments and logs are kept in \$HOSTS_DIR:
$HOSTS_DIR
END
}

# What a host has before we come, from conda-forge and then from pip, and how we get there.
describe() {
    local torch='pytorch[build=cpu_generic*,version'
    case $1 in
        oldest)
            route=wheel conda=(python=3.10 "$torch=2.6.0]" numpy=1.23 pip=23.2)
            mapfile -t pip < <(lower_bounds)
            ;;
        conda) route=git conda=(python=3.10 "$torch=2.10.0]" fairseq=0.12.3 pip) pip=() ;;
        pinned) route=sdist conda=(python=3.11 "$torch=2.13.0]" pip=23.2) pip=(fairseq==0.12.2) ;;
        hydra13)
            route=git conda=(python=3.11 "$torch=2.13.0]" pip=23.2)
            pip=(hydra-core==1.3.2 omegaconf==2.3.0)
            ;;
        py312) route=sdist conda=(python=3.12 "$torch=2.13.0]" 'pip>=26') pip=() ;;
        *) usage >&2 && exit 2 ;;
    esac
}

# Each required package at the oldest version that setup.py allows. torch comes from conda-forge.
lower_bounds() {
    sed -nE '/install_requires/,/^    \]/ { /"torch>/d; s/.*"([a-z-]+)>=([0-9.]+).*/\1==\2/p }' \
        "$REPOSITORY/setup.py"
}

pip_install() {
    python -m pip install --no-compile --root-user-action ignore "$@"
}

create_host() {
    local stamp=$1/host.txt wanted="${conda[*]} ${pip[*]}"
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
    micromamba create --yes --no-pyc --override-channels -c conda-forge -p "$1" "${conda[@]}"
    pip_install pytest "${pip[@]}"
    echo "$wanted" >"$stamp"
}

# The two commands of docs/install.md.
install_project() {
    python -m pip uninstall --yes fairseq-syntax
    case $route in
        wheel) pip_install "$SOURCE"/dist/*.whl ;;
        sdist) pip_install "$SOURCE"/dist/*.tar.gz ;;
        git) pip_install "git+file://$SOURCE" ;;
    esac
    python -m pip show --quiet fairseq || pip_install --no-deps fairseq==0.12.2
}

# A clone with its wheel and sdist, less the importable source: the tests must find the install.
prepare_source() {
    rm -rf "$SOURCE"
    git clone --quiet "$REPOSITORY" "$SOURCE"
    [ -e "$HOSTS_DIR/build/bin/pyproject-build" ] ||
        { python3 -m venv "$HOSTS_DIR/build" && "$HOSTS_DIR/build/bin/pip" install build; }
    "$HOSTS_DIR/build/bin/pyproject-build" "$SOURCE"
    rm -r "$SOURCE"/fairseq_syntax*
}

test_host() {
    export PATH=$HOSTS_DIR/$1/bin:$PATH PYTHONNOUSERSITE=1 OMP_NUM_THREADS=1
    unset PYTHONPATH PYTHONDONTWRITEBYTECODE
    create_host "$HOSTS_DIR/$1"
    install_project
    cd "$SOURCE"
    fairseq-syntax doctor
    # hydra 1.0 is a pytest plugin, which pytest would import past our start-up hook.
    export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
    python -m pytest -q --tb=short --show-capture=no --disable-warnings "${TESTS[@]}"
}

hosts=()
while [ $# -gt 0 ]; do
    case $1 in
        -h | --help) usage && exit ;;
        --) TESTS=("${@:2}") && break ;;
        *) describe "$1" && hosts+=("$1") && shift ;;
    esac
done
[ ${#hosts[@]} -gt 0 ] || hosts=("${ALL[@]}")
command -v micromamba >/dev/null || { usage >&2 && exit 2; }

mkdir -p "$HOSTS_DIR"
cd "$HOSTS_DIR"
SOURCE=$HOSTS_DIR/source
echo "Building the wheel and the sdist; the log is $HOSTS_DIR/build.log"
prepare_source >build.log 2>&1
failures=0
for host in "${hosts[@]}"; do
    describe "$host"
    # Run apart from the `if`, inside which a failing step would not stop the rest.
    set +e
    (set -e && test_host "$host") >"$host.log" 2>&1
    status=$?
    set -e
    if [ $status = 0 ]; then
        echo "$host, by $route: $(tail -n 1 "$host.log")"
    else
        echo "$host, by $route: FAILED; see $HOSTS_DIR/$host.log"
        failures=$((failures + 1))
    fi
done
[ $failures = 0 ]
