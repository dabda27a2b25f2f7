import re
import runpy
from pathlib import Path

import pytest
from helpers import CUT_SHORT
from joblib import parallel_config

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings(CUT_SHORT)
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs_at_a_small_size(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with parallel_config(backend="sequential"):
        runpy.run_path(str(script))["main"](max_iter=2)
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert "nan" not in printed


def test_the_readme_example_gives_what_it_says(capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    exec(code, {})
    assert capsys.readouterr().out.strip() == code.rpartition("# ")[2].strip()
