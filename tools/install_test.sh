#!/bin/sh
# Runs the command from a built wheel and from a git URL, and with uv in a clone.
# Usage: install_test.sh UV
set -eu
uv=$1
checkout=$PWD
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$uv" build --quiet --wheel --out-dir dist "$checkout"
for source in dist/*.whl "git+file://$checkout"; do
  "$uv" venv --quiet --clear --python "$python" env
  "$uv" pip install --quiet --python env/bin/python "$source"
  env/bin/python -c 'import numpy; numpy.savez("w.npz", numpy.ones([784, 10]), numpy.ones(10))'
  env/bin/fedcount count w.npz | grep '^7,850 parameters'
  env/bin/python -m fedcount count 'float32[3]' --json | grep -q '"bytes": 12'
  test -f env/lib/python*/site-packages/fedcount/py.typed
  # The plot extra isn't installed, and the message must say so.
  env/bin/fedcount hist w.npz --output w.png 2>&1 | grep -q 'charts need matplotlib'
  echo "works from $source"
done

git clone --quiet "$checkout" clone
cd clone
"$uv" lock --quiet --python "$python"
"$uv" sync --quiet --python "$python"
"$uv" run --quiet fedcount count 'float32[3]' | grep '^3 parameters'
# The old jax comes with TFF, and only with it.
"$uv" export --quiet --no-hashes --extra tff | grep '^jax==0\.4\.18'
"$uv" pip install --dry-run flax 2>&1 | grep '+ jax==' | grep -v '==0\.4\.'
echo "works with uv in a clone"
