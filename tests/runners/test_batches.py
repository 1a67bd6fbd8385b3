"""Several cases in one launch."""

import json
from pathlib import Path
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from bidsgate.engine.launching import batches
from bidsgate.storage.launches import launch_output, read_launch
from tests.runners.bench import COUNT, Bench, calls, cohort, run_all
from tests.runners.test_described_tools import describe

FOLDER = f"{COUNT}; for f in {{in_dir}}/*_0001.nii.gz; do cp $f {{out_dir}}; done"
APP = f"{COUNT}; cp {{bids_dir}}/sub-*/anat/*FLAIR.nii.gz {{output_dir}}"


def right(bench, case):
    (path,) = launch_output(bench.layout, "tool", case).iterdir()
    return path.read_bytes() == bench.bytes_of(case)


@given(st.lists(st.integers(0, 5)), st.integers(1, 7))
def test_every_job_is_in_one_batch_and_no_batch_has_a_person_twice(people, size):
    jobs = [SimpleNamespace(source_subject=str(each), n=n) for n, each in enumerate(people)]
    found = batches(jobs, size)
    assert sorted(job.n for batch in found for job in batch) == list(range(len(jobs)))
    assert all(len({job.source_subject for job in each}) == len(each) <= size for each in found)


def test_each_case_gets_its_own_output_of_a_folder(bench, tmp_path):
    benches = [Bench(tmp_path, subject=f"sub-{label}") for label in ("1", "11", "21")]
    for number, each in enumerate(benches):
        each.writer.cases.clear()
        each.cases = [each.case("clean", 10 + number), each.case("lesions", 20 + number)]
    assert run_all(benches, FOLDER, batch=5, channels=["t1", "flair"]) == []
    assert calls() == [f"sub-1x{c} sub-11x{c} sub-21x{c}" for c in ("clean", "lesions")]
    assert all(right(each, case) for each in benches for case in each.cases)
    assert read_launch(bench.layout, "tool", "sub-11xclean").batch == 3


def test_a_described_app_gets_all_the_labels(bench, tmp_path):
    line = "for n in [LABEL]; do cp [IN]/sub-$n/anat/*FLAIR.nii.gz [OUT]; done"
    inputs = {"bids_dir": "[IN]", "output_dir": "[OUT]", "participant_label": "[LABEL]"}
    path = describe(line, **dict.fromkeys(inputs, "String"))
    content = json.loads(Path(path).read_text())
    for each in content["inputs"]:
        each |= {"value-key": inputs[each["id"]], "list": "label" in each["id"]}
    Path(path).write_text(json.dumps(content))
    benches = cohort(tmp_path, 2)
    assert run_all(benches, None, boutiques=path, batch=2) == []
    assert read_launch(bench.layout, "tool", "sub-02xlesions").batch == 2
    assert right(benches[1], benches[1].changed)


def test_a_case_that_crashes_the_tool_or_gets_no_output_costs_only_itself(bench, tmp_path):
    benches = cohort(tmp_path, 4)
    faults = "rm -f {output_dir}/sub-01xclean*; ! test -e {bids_dir}/sub-03xlesions"
    failures = run_all(benches, f"{APP}; {faults}", batch=4)
    assert [each.reason.split(";")[0] for each in failures] == [
        "sub-01xclean: the tool wrote nothing",
        "sub-03xlesions: the tool exited with code 1",
    ]
    cases = [(each, case) for each in benches for case in each.writer.cases]
    assert all(right(*each) for n, each in enumerate(cases) if n not in (0, 5))
    assert not list(bench.layout.top.rglob("*.running.log"))
