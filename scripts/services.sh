# Sourced by the scripts beside it. Puts the servers that tests start on PATH: those installed already, or else
# private copies from conda-forge or Debian, unpacked into a cache folder. Needs no root and starts nothing.
#
#   TEST_RABBITMQ_VERSION   exactly this series, such as 3.10; by default the installed one, or else 4.2
#   TEST_CACHE              the cache folder; by default flumen-tests in the user's cache

cache=${TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/flumen-tests}
mkdir -p "$cache"
PATH=$PATH:/usr/sbin

installed() { command -v "$1" >/dev/null; }

# from_conda FOLDER SPEC
from_conda() {
    local prefix=$cache/conda/$1
    if [ ! -e "$prefix/.complete" ]; then
        installed micromamba || return 1
        echo "Installing $2 into $prefix" >&2
        rm -rf "$prefix"
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$2" >&2 || return 1
        touch "$prefix/.complete"
    fi
    PATH=$prefix/bin:$PATH
}

# from_debian PACKAGE: unpacks it, with the dependencies that are missing, so that no system service is set up.
from_debian() {
    local root=$cache/debian/$1 packages archive
    if [ ! -e "$root/.complete" ]; then
        installed apt-get || return 1
        packages=$(apt-get install --simulate --reinstall --no-install-recommends "$1" | awk '/^Inst /{print $2}')
        [ -n "$packages" ] || return 1
        echo "Unpacking Debian's $1 into $root" >&2
        rm -rf "$root" && mkdir -p "$root/archives"
        # shellcheck disable=SC2086
        (cd "$root/archives" && apt-get download -qq $packages) >&2 || return 1
        for archive in "$root"/archives/*.deb; do dpkg --extract "$archive" "$root" || return 1; done
        # Debian's Erlang has the place where it expects to be written into its start script.
        local erl=$root/usr/lib/erlang/bin/erl
        if [ -f "$erl" ]; then sed -i "s|ROOTDIR=/usr|ROOTDIR=$root/usr|" "$erl"; fi
        rm -r "$root/archives" && touch "$root/.complete"
    fi
    PATH=$root/usr/bin:$root/usr/sbin:$PATH
    local libraries=$root/usr/lib/$(uname -m)-linux-gnu
    export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

need_rabbitmq() {
    local version=${TEST_RABBITMQ_VERSION:-}
    if [ -z "$version" ] && installed rabbitmqctl; then return; fi
    from_conda "rabbitmq-${version:-4.2}" "rabbitmq-server=${version:-4.2}" && return
    installed apt-cache && apt-cache policy rabbitmq-server | grep "Candidate: $version" >/dev/null &&
        from_debian rabbitmq-server
}

need_redis() {
    installed redis-server || installed valkey-server || from_conda valkey valkey-server || from_debian redis-server
}

need_s3() { installed minio || from_conda minio minio-server; }

need_openssl() { installed openssl || from_conda openssl openssl || from_debian openssl; }

need_grpcurl() { installed grpcurl || from_conda grpcurl grpcurl; }

need_buf() { installed buf || from_conda buf buf; }

# Sets TEST_PYTHON to a private Python, with what it takes to generate and type-check a gRPC client.
need_python() {
    local prefix=$cache/python-grpc
    if [ ! -e "$prefix/.complete" ]; then
        installed python3 || from_conda python python || return 1
        echo "Installing Python's gRPC tools into $prefix" >&2
        python3 -m venv --clear "$prefix" >&2 || return 1
        "$prefix/bin/pip" install --quiet grpcio-tools mypy mypy-protobuf types-grpcio >&2 || return 1
        touch "$prefix/.complete"
    fi
    export TEST_PYTHON=$prefix/bin/python
}

need_jaeger() { installed jaeger-all-in-one || from_conda jaeger jaeger-all-in-one; }

# conda-forge's Prometheus comes without it.
need_promtool() { installed promtool || { from_debian prometheus && installed promtool; }; }

need_wrk() { installed wrk || from_debian wrk; }

# require NAME...: stops the script unless each of these can be had.
require() {
    local name
    for name in "$@"; do
        "need_$name" || { echo "Could not find or install $name. Install it, or micromamba." >&2; exit 1; }
    done
}
