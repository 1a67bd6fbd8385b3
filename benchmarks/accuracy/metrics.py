"""The largest difference from each peer: `python -m benchmarks.accuracy.metrics`."""

import tempfile
from pathlib import Path

from tests.metrics.agreement import expert_pair, largest_differences, random_pair
from tests.outside import DATA


def main() -> None:
    experts = [expert_pair(path) for path in sorted((DATA / "expert-masks").glob("*/*.nii.gz"))]
    for title, pairs in (("random", list(map(random_pair, range(100)))), ("expert", experts)):
        print(f"{len(pairs)} {title} pairs")
        with tempfile.TemporaryDirectory() as folder:
            for name, difference in largest_differences(pairs, Path(folder)).items():
                print(f"  {name:26}{difference:.1e}", flush=True)


if __name__ == "__main__":
    main()
