# Sourced by the scripts that build a Python environment apart from .venv. They call `cached_env NAME FILE...` and
# define `install`, which fills $prefix. The environment is kept outside the clone, and built again when
# `install` or a FILE changes.

cached_env() {
    local name=$1 key
    shift
    key=$({ declare -f install; cat "$@"; } | sha256sum | cut -c1-12)
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/isaac-eval/$name-$key
    [[ -f $prefix/.ready ]] && return
    if ! command -v micromamba >/dev/null; then
        echo "The $name tests need micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
        [[ ${CI:-} == true || ${optional:-} != true ]] && exit 1
        echo "Skipping them." >&2
        exit 0
    fi
    mkdir -p "$(dirname "$prefix")"
    exec 9>"$prefix.lock"
    if command -v flock >/dev/null; then flock 9; fi
    if [[ ! -f $prefix/.ready ]]; then
        rm -rf "$prefix"
        install
        touch "$prefix/.ready"
    fi
    exec 9>&-
}

from_conda_forge() {
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

from_pypi() {
    "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore "$@"
}
