"""Which arithmetic bidsgate uses, and that the tool under test keeps the user's."""

from types import SimpleNamespace

import pytest

from bidsgate import blas


@pytest.mark.parametrize(
    ("flags", "given", "chosen"),
    [
        ("fma avx2 avx512f", {}, "Haswell"),
        ("sse2 avx", {}, None),
        ("fma avx2", {"OPENBLAS_CORETYPE": "Zen"}, "Zen"),
    ],
)
def test_kernels_are_chosen_only_if_they_run_and_the_user_chose_none(
    flags, given, chosen, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    monkeypatch.setattr(blas, "Path", lambda _: tmp_path / "cpuinfo")
    monkeypatch.setattr(blas, "os", SimpleNamespace(environ=dict(given)))
    blas.pin_kernels()
    assert blas.os.environ.get("OPENBLAS_CORETYPE") == chosen
    assert blas.users_environment() == given
