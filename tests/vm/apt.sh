# shellcheck shell=bash
# Guests are put together from Debian's packages, which are unpacked and never installed.
# Sourcing this enters a scratch directory, in which apt keeps a state of its own.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

use_architecture() { # ARCH
    mkdir -p apt/{lists,archives}/partial
    apt_options=(-qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o Acquire::Retries=3
        -o "Dir::State=$scratch/apt" -o Dir::State::status=/dev/null -o "Dir::Cache=$scratch/apt"
        -o Dir::Cache::archives=archives -o "APT::Sandbox::User=$(id -un)")
    apt-get "${apt_options[@]}" update
}

unpack_with_dependencies() { # DIRECTORY PACKAGE...
    local package
    apt-get "${apt_options[@]}" install --yes --download-only --no-install-recommends "${@:2}"
    for package in apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$1"
    done
}

# Unpacks the one package that a metapackage of Linux stands for.
unpack_linux() { # METAPACKAGE
    apt-get "${apt_options[@]}" download \
        "$(apt-cache "${apt_options[@]}" depends "$1" | awk '/Depends: linux-/ { print $2 }')"
    dpkg-deb --extract ./*.deb .
}
