"""Time one forest on the five engines of ortboost.bench: python examples/bench_trees.py"""

from statistics import median

from ortboost.bench import bench_trees


def main() -> None:
    records = bench_trees(max_depth=10, n_estimators=100, n_features=20, repeat=3)
    durations: dict[str, list[float]] = {}
    for record in records:
        durations.setdefault(record["name"], []).append(record["duration"])
    stock = median(durations["onnxruntime"])
    for name, seconds in durations.items():
        print(f"{name:24}{median(seconds) * 1e3:8.2f} ms{stock / median(seconds):7.1f}x")


if __name__ == "__main__":
    main()
