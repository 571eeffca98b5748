#!/bin/sh
# Builds every target, and runs the tests that an environment can. Usage: bazel_test.sh ENV
#
# It needs no network where Debian's bazel-rules-cc, bazel-rules-java and bazel-skylib are
# installed. Bazel 6 is the release that works so, and its Python rules are built in.
set -eu
environment=$1
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/fedcount/bazel-6.5.0

if [ -z "${BAZEL:-}" ] && [ ! -e "$prefix/ready" ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Install micromamba, or set BAZEL to Bazel 6 or to Bazelisk." >&2
    exit 1
  }
  rm -rf "$prefix"
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge bazel=6.5.0
  # Bazel takes an installation for corrupt unless its files are dated in the future.
  find "$prefix/share/bazel/install" -type f -exec touch -t "$(($(date +%Y) + 10))01010000" {} +
  touch "$prefix/ready"
fi
if [ -z "${BAZEL:-}" ]; then
  BAZEL=$prefix/bin/bazel
  export JAVA_HOME="$prefix/lib/jvm"
fi

set --
for repository in rules_cc=rules/cc rules_java=rules/java bazel_skylib=tools/skylib; do
  folder=/usr/share/bazel/${repository#*=}
  [ ! -d "$folder" ] || set -- "$@" "--override_repository=${repository%=*}=$folder"
done

case $environment in
  */tff) other=language,-current ;;
  *) other=tff,-current ;;
esac
# `make test` runs the slow ones too.
[ -n "${SLOW:-}" ] || other="$other,-slow"
exec "$BAZEL" --batch test "$@" --python_path="$environment/bin/python" \
  --test_tag_filters="-$other" //...
