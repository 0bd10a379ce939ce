# Source this with the extras to install, as in `source scripts/environment.sh test`.
# It makes .venv in the checkout (or $VENV) if need be, installs into it, and activates it.

REPOSITORY=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=${VENV:-$REPOSITORY/.venv}

fail() {
    echo "error: $*" >&2
    exit 1
}

has_package() {
    python -c "import importlib.metadata as m; m.version('$1')" 2>/dev/null
}

install_cpu_torch() {
    # On Linux, plain torch is a CUDA build of several gigabytes. Try pip's own sources first.
    pip install --quiet "torch==2.13.0+cpu" 2>/dev/null ||
        pip install --quiet torch --index-url https://download.pytorch.org/whl/cpu ||
        echo "No CPU build of torch was found, so the usual one will be installed." >&2
}

install_project() {
    local extras=$1 stamp
    stamp=$VENV/installed-$(echo "$extras $REPOSITORY" | cat - "$REPOSITORY/setup.py" | cksum | tr ' ' -)
    [ -e "$stamp" ] && return
    echo "Installing into $VENV; the first time takes a few minutes." >&2
    if ! has_package torch && [ "$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then
        install_cpu_torch
    fi
    PYTHONWARNINGS=ignore pip install --quiet --editable "$REPOSITORY${extras:+[$extras]}"
    if ! has_package fairseq; then
        command -v c++ >/dev/null || fail "building fairseq needs a C++ compiler (Debian: apt install g++)"
        # Its own pins cannot be resolved by pip 24.1 or later; setup.py lists what it needs.
        pip install --quiet --no-deps fairseq==0.12.2
    fi
    touch "$stamp"
}

if [ ! -e "$VENV/bin/activate" ]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "Python 3.10 or later is needed; set PYTHON to one"
    "${PYTHON:-python3}" -m venv "$VENV"
fi
source "$VENV/bin/activate"
install_project "$1"
