"""The installed library, from C and C++ programs that run without Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from tree_corpus import Case

import ortboost

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build/python"
CMAKE = Path(sys.executable).with_name("cmake")
CASE = Case("xgboost_multiclass")

C_PROGRAM = """
#include <onnxruntime_c_api.h>

int main(int argc, char** argv) {
  const OrtApi* api = OrtGetApiBase()->GetApi(18);
  OrtEnv* environment;
  OrtSessionOptions* options;
  OrtSession* session;
  if (api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "", &environment)) return 2;
  if (api->CreateSessionOptions(&options)) return 2;
  const char* path = argv[2];
  if (argc > 2) {
    %s
    if (status) return 2;
  }
  return api->CreateSession(environment, argv[1], options, &session) != NULL;
}
"""

pytestmark = pytest.mark.skipif(not BUILD.is_dir(), reason="needs the build of `make install`")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """ortboost from `cmake --install`, beside the library of ONNX Runtime's wheel and headers."""
    folder = tmp_path_factory.mktemp("prefix")
    run(CMAKE, "--install", BUILD, "--component", "library", "--prefix", folder)
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (folder / "lib").mkdir(exist_ok=True)
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (folder / "lib" / name).symlink_to(library)
    given = re.search("ORTBOOST_HEADERS_PREFIX:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())
    (folder / "include").symlink_to(Path(given[1] or BUILD / "headers", "include"))
    onnx.save(ortboost.rewrite(CASE.model), folder / "fast.onnx")
    return folder


def test_the_cpp_example_gives_the_bits_of_the_python_session(prefix, tmp_path):
    run(CMAKE, "-S", ROOT / "examples/cpp", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", tmp_path)
    (x,) = CASE.feeds.values()
    # std::stof refuses subnormal numbers.
    x = np.where(abs(x) < np.finfo(np.float32).tiny, 0, x)
    rows = "\n".join(" ".join(f"{cell:.9g}" for cell in row) for row in x)
    printed = run(tmp_path / "score_rows", prefix / "fast.onnx", input=rows, env={})
    _, expected = ortboost.InferenceSession(CASE.model).run(None, dict.fromkeys(CASE.feeds, x))
    np.testing.assert_array_equal(np.loadtxt(printed.splitlines(), np.float32), expected)


def test_the_manuals_c_call_makes_the_model_open(prefix, tmp_path):
    page = (ROOT / "docs/guide/deploying.md").read_text(encoding="utf-8")
    (source := tmp_path / "open.c").write_text(C_PROGRAM % re.search(r"\| C \| `(.*?)`", page)[1])
    program, headers = tmp_path / "open", prefix / "include/onnxruntime/core/session"
    linking = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lonnxruntime"]
    run(os.environ.get("CC", "cc"), source, "-o", program, f"-I{headers}", *linking)
    assert subprocess.run([program, prefix / "fast.onnx"], env={}).returncode == 1
    run(program, prefix / "fast.onnx", *prefix.glob("lib*/libortboost.so"), env={})


def test_the_library_needs_neither_python_nor_onnx_runtime_and_carries_its_licences(prefix):
    (library,) = prefix.glob("lib*/libortboost.so")
    needed = re.findall(r"\(NEEDED\).*\[([a-z_+]+)", run("readelf", "--dynamic", library))
    assert "libc" in needed
    system = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++", "ld"}
    assert set(needed) <= system
    licences = {path.parent.name for path in prefix.glob("share/doc/**/LICENSE")}
    assert licences == {"ortboost", "libhwy", "onnxruntime-cpp"}
