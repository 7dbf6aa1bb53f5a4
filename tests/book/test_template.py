"""Chapter 16's template, on files as spreadsheets save them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import mlebook as mle
from tools import notebooks

CELLS = notebooks.read(notebooks.BOOK / "16-your-own-model.ipynb").cells
SETTINGS, READ, FIT, EXAMPLE = (
    cell.source for cell in CELLS if "template" in notebooks.get_tags(cell)
)
COUNTS = {"1.1": [32, 38, 43, 50, 56, 58, 59], "1.10": [29, 33, 39, 44, 52, 57, 58]}
CONTRASTS = [1.5, 2, 3, 4, 6, 8, 16]
CSV = "group,participant,contrast,correct,trials\n" + "".join(
    f"reposé,{participant},{contrast},{count},60\n"
    for participant, counts in COUNTS.items()
    for contrast, count in zip(CONTRASTS, counts)
)
EUROPEAN_CSV = CSV.replace(",", ";").replace("1.5", "1,5")


@pytest.fixture
def run_template(tmp_path, monkeypatch):
    monkeypatch.setattr(plt, "show", plt.close)

    def run(text, file_encoding="utf-8", cells=(READ, FIT), **settings):
        (tmp_path / "counts.csv").write_text(text, encoding=file_encoding, newline="")
        namespace = {"data_directory": tmp_path}
        exec(SETTINGS, namespace)
        namespace.update(settings)
        for source in cells:
            exec(source, namespace)
        return namespace

    return run


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (CSV, {}),
        (CSV.replace("\n", "\r\n") + ",,,,\r\n\r\n", {"file_encoding": "utf-8-sig"}),
        (CSV.replace(",1.1,3,", ", 1.1 ,3,"), {}),
        (
            EUROPEAN_CSV,
            {"sep": ";", "decimal": ",", "file_encoding": "cp1252", "encoding": "cp1252"},
        ),
        ("My study\n\n" + CSV, {"skiprows": 2}),
        (CSV.replace("trials", "n"), {"input_columns": {"contrast": "contrast", "trials": "n"}}),
    ],
    ids=["clean", "excel", "padded", "european", "title", "renamed"],
)
def test_each_participant_gets_the_fit_of_their_own_rows(run_template, text, settings):
    result = run_template(text, **settings)
    assert list(result["group_fits"].index) == [("reposé", name) for name in COUNTS]
    for name, counts in COUNTS.items():
        expected = result["model"].fit(counts, contrast=np.array(CONTRASTS), trials=60)
        actual = result["group_fits"].loc[("reposé", name), "threshold"]
        assert actual == pytest.approx(expected.params["threshold"], rel=1e-4)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (EUROPEAN_CSV, {}, "sep=','"),
        (EUROPEAN_CSV, {"sep": ";"}, r"\['1,5', '1,5'\].*decimal='.'"),
        (CSV, {"file_encoding": "cp1252"}, "encoding='utf-8'"),
        ("My study\n" + CSV, {}, "skiprows=0"),
        (CSV.replace("1.5", "1,5"), {}, "do not match its column names"),
        (CSV.replace("trials", "n"), {}, "no column 'trials'"),
        (CSV.replace("trials", "trials,correct"), {}, "two columns named 'correct'"),
        (CSV.replace(",43,", ",absent,"), {}, "'correct' holds .'absent'"),
        (CSV.replace("1.1,3", ",3"), {}, "'participant' is blank"),
        (CSV.partition("\n")[0], {}, "no rows"),
    ],
)
def test_an_unreadable_file_names_the_cause(run_template, text, settings, message):
    with pytest.raises(ValueError, match=message):
        run_template(text, **settings)


def test_the_table_is_shown_and_saved(run_template, tmp_path, capsys):
    result = run_template(CSV)
    output_path = tmp_path / "counts_fits.csv"
    stdout = capsys.readouterr().out
    assert "1.10" in stdout and f"Saved as {output_path.resolve()}" in stdout
    saved = pd.read_csv(output_path, dtype={"participant": str})
    assert saved["participant"].tolist() == list(COUNTS)
    np.testing.assert_allclose(saved["slope"], result["group_fits"]["slope"])


@pytest.mark.parametrize("name", ["counts.csv", "counts_fits.csv"])
def test_an_existing_file_is_never_replaced(run_template, tmp_path, capsys, name):
    (tmp_path / name).write_text(CSV, encoding="utf-8")
    run_template(CSV, output_path=tmp_path / name)
    assert (tmp_path / name).read_text(encoding="utf-8") == CSV
    assert "Not saved" in capsys.readouterr().out


@pytest.mark.parametrize("group_columns", [["participant"], ["group", "participant"]])
@pytest.mark.parametrize("counts", [[30, 30, 30, 60, 60, 60, 60], [32, "", 43, 50, 56, 58, 59]])
def test_a_first_participant_without_an_estimate_is_skipped(run_template, counts, group_columns):
    rows = "".join(f"reposé,0,{x},{count},60\n" for x, count in zip(CONTRASTS, counts))
    text = CSV.replace("\n", f"\n{rows}", 1)
    with pytest.warns(mle.FitWarning):
        result = run_template(text, cells=(READ, FIT, EXAMPLE), group_columns=group_columns)
    assert result["has_estimate"].tolist() == [False, True, True]
    assert result["rows"]["correct"].tolist() == COUNTS["1.1"]
