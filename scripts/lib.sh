# shellcheck shell=bash disable=SC2034 # The scripts that source this file read its variables.
# Shared by the scripts in this folder and by .ci/run. Leaves the shell at the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# as_root COMMAND...
as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages NAME... installs those of the Debian packages that are missing.
install_packages() {
	local name missing=()
	for name; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "installing ${missing[*]}"
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}" >/dev/null
}

# What the tests run besides Go: the server, and the clients and peers that they try against it.
suite_packages=(
	postgresql-15 postgresql-15-plproxy postgresql-15-pgtap pgbouncer locales-all
	python3-psycopg python3-psycopg2 python3-asyncpg python3-pandas python3-sqlalchemy
	libpostgresql-jdbc-java openjdk-17-jdk-headless chromium curl parallel git
)
# What scripts/unpack-sid and scripts/test-images need.
sid_packages=(debootstrap patchelf)
image_packages=(postgresql-15 busybox-static nftables jq)

# Where scripts/unpack-sid puts its tree. PostgreSQL's own account must be able to read it.
trees=${NARUGN_TEST_TREES:-/var/cache/narugn-tests}
sid=$trees/sid
pg18_bin=$sid/usr/lib/postgresql/18/bin

# build_as_released has Go compile as the Dockerfile and scripts/release do, so that all share one build cache.
build_as_released() {
	GOFLAGS="$(go env GOFLAGS) -trimpath"
	export GOFLAGS CGO_ENABLED=0
}
