"""From a failed case to its log, its subject's page and a command that runs it again."""

import html
import re
import sys
from urllib.parse import unquote

from tests.app.helpers import ONLY, QUICK, read, run
from tests.phantoms import write_dataset


def test_a_failed_case_leads_to_its_log_and_is_gone_once_it_is_run_again(tmp_path):
    bids, out, broken = write_dataset(tmp_path / "bids", 2), tmp_path / "out", tmp_path / "broken"
    (tmp_path / "tool.py").write_text(
        "import sys, pathlib, nibabel as nib\n"
        f"if 'sub-02xlesions' in sys.argv[1] and pathlib.Path('{broken}').exists():\n"
        "    sys.exit('no weights')\n"
        "image = nib.load(sys.argv[1])\n"
        "nothing = (image.get_fdata() < -1).astype('u1')\n"
        "nib.Nifti1Image(nothing, image.affine).to_filename(sys.argv[2])\n"
    )
    tool = [
        "--cmd",
        f"{sys.executable} {tmp_path / 'tool.py'} {{flair}} {{out}}",
        "--pipeline",
        "tool",
    ]
    participant = [bids, out, "participant", ONLY, QUICK, "--nprocs", 1, *tool]
    broken.touch()
    assert run(*participant)
    assert run(bids, out, "group")
    card, own, other = (out / f"{name}.html" for name in ("tool_segcard", "sub-02", "sub-01"))
    for page in (card, own):
        (log,) = re.findall('<a href="([^"]*)">log</a>', page.read_text())
        assert "no weights" in (out / unquote(log)).read_text()
    assert "Failed cases" not in other.read_text()
    assert '<a href="tool_segcard.html">tool_segcard</a> <b>Incomplete' in other.read_text()

    (flags,) = re.findall('<code class="line">(.*?)</code>', card.read_text())
    broken.unlink()
    assert run(*participant, *html.unescape(flags).split()) == 0
    assert run(bids, out, "group") == 0
    assert read(out / "tool_segcard.json")["evidence"]["injection"]["scans"] == 2
    assert "Failed cases" not in own.read_text()
