#!/usr/bin/env bash
# Installs ortboost into a new environment outside the checkout, and optimises a model with it.
# Usage: check_install.sh PYTHON MODEL PIP_ARGUMENTS...    (absolute paths)
set -euo pipefail
python=$1 model=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"$python" -m venv environment
PATH=$scratch/environment/bin:$PATH
pip --quiet --disable-pip-version-check install "$@"
ortboost optimize "$model" -o fast.onnx
python -c '
import onnx
assert any(node.domain == "ai.ortboost" for node in onnx.load("fast.onnx").graph.node)'
