"""What test_small_stack.py runs: python run_on_a_small_stack.py LIBRARY CASES

It opens and runs each pickled case on a thread with a 128 kB stack, and first prints its name.
"""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime


def run_all(library, cases):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.register_custom_ops_library(library)
    for name, model, batches in cases:
        print(name, flush=True)
        session = onnxruntime.InferenceSession(model, options)
        for feeds in batches:
            session.run(None, feeds)


if __name__ == "__main__":
    threading.stack_size(128 * 1024)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run_all, sys.argv[1], pickle.loads(Path(sys.argv[2]).read_bytes())).result()
