#!/bin/sh
# Resolves requirements/*.in to the newest versions that fit. Usage: update_pins.sh UV
set -eu
uv=$1

pin() {
  name=$1
  shift
  "$uv" --no-config pip compile --quiet --upgrade --no-header --no-annotate \
    pyproject.toml "requirements/$name.in" --output-file "requirements/$name.txt" "$@"
}

linux=--python-platform=x86_64-manylinux_2_31
pin tff --python-version 3.10 $linux --override requirements/tff-overrides.txt
pin tff-0.61 --python-version 3.10 $linux
pin floors --python-version 3.10 $linux --override requirements/tff-old-overrides.txt
"$uv" --no-config pip compile --quiet --upgrade --no-header --no-annotate --python-version 3.9 $linux \
  --override requirements/tff-old-overrides.txt requirements/tff-0.24.in --output-file requirements/tff-0.24.txt
for name in flower-1.5 flower-1.9; do
  "$uv" --no-config pip compile --quiet --upgrade --no-header --no-annotate --universal \
    "requirements/$name.in" --output-file "requirements/$name.txt" --python-version 3.10
done
pin fuzz --python-version 3.11
for name in language bare lint; do
  pin "$name" --python-version 3.10 --universal
done
for name in current flower-oldest; do
  pin "$name" --python-version 3.11 --universal --excludes requirements/torch-itself.txt
done
# Only the packages that it names, as current.txt has what they need.
"$uv" --no-config pip compile --quiet --upgrade --no-header --no-annotate --no-deps --universal \
  --python-version 3.11 requirements/quantizers.in --output-file requirements/quantizers.txt
