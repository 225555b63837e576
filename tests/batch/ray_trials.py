"""What test_ray.py runs in a network namespace: python ray_trials.py TRIAL

Each trial works in the current folder, which holds `rows`, and writes what it saw to seen.json.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

PREDICT = [sys.executable, "-m", "ortboost", "predict", "model.onnx", "--keep=id", "--engine=ray"]


def busy_workers(job):
    """Return the Ray workers that have an unfinished file of results open."""
    found = []
    for process in job.children(recursive=True):
        with suppress(psutil.Error):
            if any("/part-" in file.path for file in process.open_files()):
                found.append(process)
    return found


def kill_a_worker():
    job = psutil.Popen([*PREDICT, "rows", "-oout", "--threads=2", "--json"], stdout=subprocess.PIPE)
    seen = {}
    while not seen and job.poll() is None:
        if len(workers := busy_workers(job)) == 2:
            workers[0].suspend()
            if workers[0] in busy_workers(job):
                seen = {
                    "listening": [c.laddr.ip for c in psutil.net_connections() if not c.raddr],
                    "programs": [" ".join(p.cmdline()) for p in job.children()],
                    "environment": workers[0].environ(),
                    "output_visible": Path("out").exists(),
                }
                workers[0].kill()
            else:
                workers[0].resume()
        time.sleep(0.005)
    printed, _ = job.communicate()
    return seen | {"status": job.returncode, "printed": printed.decode()}


def use_a_cluster():
    from ortboost._jobs.ray_engine import connected

    with connected(None, cores=2):
        import ray

        address = ray.get_runtime_context().gcs_address
        command = [*PREDICT, "rows", "-orefused", "--address", address, "--workers=1"]
        refused = subprocess.run(command, capture_output=True, text=True)
        exec(Path("recipe.py").read_text(), {})
    return {"status": refused.returncode, "error": refused.stderr}


if __name__ == "__main__":
    Path("seen.json").write_text(json.dumps(globals()[sys.argv[1]]()))
