#!/usr/bin/env bash
# The wheel, the source package and a git URL each install, without extras and outside the
# checkout, and run both fits. Start it with ./dev packages.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR="$checkout/target/installs"

maturin build --quiet --release --out "$scratch"
maturin sdist --out "$scratch"
cd "$scratch"
python -m venv plain

for package in ./*-abi3-*.whl ./*.tar.gz "git+file://$checkout"; do
    plain/bin/python -m pip install --quiet --no-cache-dir "$package"
    plain/bin/python "$checkout/examples/quick_start.py" >/dev/null
    printf 'student,skill,correct\nu,s,0\nu,s,1\n' >log.csv
    plain/bin/knowstate bkt fit log.csv --json --report page.html >fit.json 2>messages
    grep -q log_likelihood fit.json
    grep -qF 'pip install ".[plot]"' messages
    plain/bin/python -m pip uninstall --quiet --yes knowstate
    echo "installs and fits: $package"
done
