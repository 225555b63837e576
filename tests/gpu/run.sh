#!/usr/bin/env bash
# Builds for the GPU, then runs its tests, compute-sanitizer and its benchmarks, with no network.
# docs/guide/cuda.md lists what must be installed.
#
# Usage: tests/gpu/run.sh WORKLOADS [LOGS]
set -uo pipefail
workloads=$(realpath "${1:?give a folder that benchmarks/workloads.py has filled}")
logs=$(realpath -m "${2:-build/gpu/logs}")
cd "$(dirname "$0")/../.."
: "${ORTBOOST_HEADERS_PREFIX:?must name a prefix with the headers, since nothing is downloaded}"
python=${PYTHON:-python3}
export ORTBOOST_CUDA=ON PYTHONPATH=$PWD/build/gpu/site${PYTHONPATH:+:$PYTHONPATH}
mkdir -p "$logs"

summary="" failed=0
# step NAME SECONDS COMMAND...
step() {
  local start=$SECONDS result=passed
  timeout "$2" "${@:3}" >"$logs/$1.log" 2>&1 || { result="FAILED ($?)" failed=1; }
  [[ $result == passed ]] || tail -n 15 "$logs/$1.log"
  summary+=$(printf '%-12s %-12s %4d s' "$1" "$result" $((SECONDS - start)))$'\n'
  [[ $result == passed ]]
}

test=build/gpu/cpp/tests/cuda_test
sanitize=(compute-sanitizer --error-exitcode 1 --tool)
if step configure 30 cmake -S . -B build/gpu -G Ninja &&
  step build 120 cmake --build build/gpu --target cuda_test &&
  step install 120 "$python" -m pip install --no-index --no-deps --no-build-isolation --upgrade \
    --config-settings=build-dir=build/gpu/python --target build/gpu/site . &&
  # The Python tests would only skip without a GPU. This one fails.
  step c++ 60 $test; then
  step python 90 "$python" -m pytest -q tests/gpu
  tail -n 6 "$logs/python.log"
  step memcheck 60 "${sanitize[@]}" memcheck $test
  step racecheck 60 "${sanitize[@]}" racecheck $test '--test-case-exclude=random*,rows stream*'
  step operators 180 "$python" -m benchmarks.gpu operators && cat "$logs/operators.log"
  step forests 90 "$python" -m benchmarks.gpu forests "$workloads" && cat "$logs/forests.log"
fi
printf '\n%sLogs: %s\n' "$summary" "$logs"
exit $failed
