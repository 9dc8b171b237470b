from pathlib import Path

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from typer.testing import CliRunner

import elmwood
from elmwood.cli import app, training
from elmwood.cli.estimators import build_estimator, find_model
from elmwood.cli.model_names import MODELS


def test_the_saved_model_is_the_estimator_trained_on_all_rows(shell, blobs):
    summary = shell.fit(blobs.drop("colour"))
    assert 0.75 < summary["accuracy"] < summary["auc"]
    X = blobs["a", "b"].to_numpy()
    direct = elmwood.ELMClassifier(40, weight_scale=1, random_state=0).fit(X, blobs["y"])
    output = shell.table("predict m.elm data.csv --probabilities")
    assert output.columns == ["prediction", "probability_no", "probability_yes"]
    assert_array_equal(output["prediction"], direct.predict(X))
    assert_allclose(output[:, 1:].cast(pl.Float64), direct.predict_proba(X))


def test_a_large_table_is_fitted_once_and_its_held_out_rows_are_added(
    shell, blobs, rng, monkeypatch
):
    blobs = pl.concat([blobs] * 14).with_columns(pl.col("a") + rng.normal(0, 0.3, 14 * 120))
    blobs = blobs.with_columns(pl.col("b") + rng.normal(0, 0.3, 14 * 120))
    twice = shell.fit(blobs)
    monkeypatch.setattr(training, "MIN_REUSED_ROWS", 1000)
    seen, learn = [], elmwood.ELMClassifier._check_rows

    def counting(self, X, *others, **options):
        seen.append(len(X))
        return learn(self, X, *others, **options)

    monkeypatch.setattr(elmwood.ELMClassifier, "_check_rows", counting)
    assert shell.fit(blobs)["auc"] == twice["auc"]
    assert (len(seen), sum(seen)) == (2, blobs.height)
    assert shell.json("evaluate m.elm data.csv")["accuracy"] > 0.8


def test_predict_matches_names_keeps_order_and_copies_columns(shell, homes):
    shell.fit_once(homes)
    expected = shell.table("predict m.elm data.csv")["prediction"].cast(float)
    homes.reverse().select(
        *reversed(homes.columns[1:-1]), prediction=pl.lit("007"), id=pl.lit("=1+1")
    ).rename({"area_m2": " Area M2"}).write_csv("new.csv", separator=";", decimal_comma=True)
    shell("predict m.elm new.csv --out out.tsv --keep ID,prediction --interval 0.8")
    output = pl.read_csv("out.tsv", separator="\t", schema_overrides={"prediction (2)": pl.String})
    assert output.columns == ["id", "prediction (2)", "prediction", "lower", "upper"]
    assert output.row(0)[:2] == ("'=1+1", "007")
    assert_allclose(output["prediction"].reverse(), expected)
    assert 0.75 < homes["y"].reverse().is_between(output["lower"], output["upper"]).mean() < 0.95


def test_unseen_categories_and_skipped_rows_are_pointed_out(shell, blobs):
    shell.fit_once(blobs)
    Path("new.csv").write_text("a,b,colour\n1,2,green\n,,\n3,4,RED\n5,6,\n")
    result = shell("predict m.elm new.csv")
    assert result.stdout.split() == ["prediction", "yes", "yes", "yes"]
    assert "such as 'green', in 1 row" in result.stderr
    assert "Skipped 1 row" in result.stderr


def test_an_empty_column_is_pointed_out(shell, blobs):
    shell.fit_once(blobs)
    Path("new.csv").write_text("a,b,colour\n1,,red\n2,NA,red\n")
    assert "No row has a value for 'b'" in shell("predict m.elm new.csv").stderr


def test_the_decimal_mark_of_the_fit_does_not_bind_another_kind_of_file(shell, blobs):
    Path("comma.csv").write_text("a,b,colour\n1.002,1,red\n")
    Path("semicolon.csv").write_text("a;b;colour\n1,002;1;red\n")
    shell.fit_once(blobs)
    expected = shell("predict m.elm comma.csv --probabilities").stdout
    assert "--decimal" in shell("predict m.elm semicolon.csv", code=1).stderr
    blobs.write_csv("data.csv", separator=";", decimal_comma=True)
    shell(f"fit data.csv --target y --out m.elm {shell.quick}")
    for name in ("comma.csv", "semicolon.csv"):
        assert shell(f"predict m.elm {name} --probabilities").stdout == expected


def test_json_has_no_infinity(shell, homes):
    shell.fit_once(homes)
    homes[:2].with_columns(y=1e200).write_csv("new.csv")
    with np.errstate(all="ignore"):
        assert shell.json("evaluate m.elm new.csv")["rmse"] is None


def test_a_dash_for_the_output_prints_it(shell, homes):
    shell.fit_once(homes)
    assert shell("predict m.elm data.csv --out -").stdout == shell("predict m.elm data.csv").stdout
    assert not Path("-").exists()


@pytest.mark.parametrize("options", ["--model elm", "--effort fast"])
def test_a_model_saved_for_prediction_is_not_called_updatable(shell, blobs, options):
    blobs.write_csv("data.csv")
    assert shell.json(f"fit data.csv --target y --out m.elm {options}")["updatable"]
    elmwood.save(elmwood.load("m.elm"), "m.elm", trainable=False)
    assert not shell.json("info m.elm")["updatable"]


def test_a_loaded_model_predicts_from_any_frame(shell, homes):
    shell.fit_once(homes)
    expected = shell.table("predict m.elm data.csv")["prediction"].cast(float)
    model, frame = elmwood.load("m.elm"), pd.read_csv("data.csv")
    dated = frame.assign(sold_on=pd.to_datetime(frame["sold_on"])).convert_dtypes()
    for X in (homes, frame, dated, frame.to_numpy()[:, :-1]):
        assert_allclose(model.predict(X), expected)
    assert_allclose(model.predict(frame[:1].assign(district="Atlantis")), expected[0], rtol=1)
    elmwood.save(model, "small.elm", trainable=False)
    assert_allclose(elmwood.load("small.elm").predict(homes), expected)
    assert Path("small.elm").stat().st_size < Path("m.elm").stat().st_size / 2


@pytest.mark.filterwarnings("ignore::elmwood.tabular.notes.TableWarning")
@pytest.mark.parametrize(
    ("cells", "options"),
    [(("False", "True"), ""), (("0.0", "1.0"), ""), (("$5", "$1,200.50"), "--task regression")],
)
def test_a_loaded_model_reads_y_as_it_read_the_target(shell, blobs, cells, options):
    shell.fit(
        blobs.with_columns(blobs["y"].replace(["no", "yes"], cells).scatter(0, None)), options
    )
    scores = shell.json("update m.elm data.csv --out next.elm --force")["before"]
    model, frame = elmwood.load("m.elm"), pd.read_csv("data.csv")
    assert_allclose(model.score(frame, frame["y"]), scores["r2" if options else "accuracy"])
    predicted = model.partial_fit(frame, frame["y"]).predict(frame)
    assert_array_equal(predicted, elmwood.load("next.elm").predict(frame))


@pytest.mark.parametrize("position", [1, -4])
def test_without_a_header_columns_go_by_position(shell, blobs, position):
    blobs.select("y", pl.exclude("y")).write_csv("all.data", include_header=False)
    blobs.drop("y").write_csv("inputs.data", include_header=False)
    summary = shell.json(f"fit all.data --target {position} --out m.elm {shell.quick}")
    assert (summary["target"], summary["rows"]) == ("column 1", 120)
    output = shell.table("predict m.elm all.data")
    assert output.equals(shell.table("predict m.elm inputs.data"))
    assert (output["prediction"] == blobs["y"]).mean() > 0.8
    blobs[:1, :3].write_csv("one.data", include_header=False)
    assert shell.table("predict m.elm one.data").equals(output[:1])


def test_a_closing_separator_does_not_shift_the_columns(shell, blobs):
    rows = blobs.select("y", "a", "b")
    for name, frame in {"all": rows, "inputs": rows.drop("y")}.items():
        frame.write_csv(f"{name}.data", include_header=False)
        frame.write_csv(f"{name}.closed", include_header=False, line_terminator=",\n")
    shell(f"fit all.data --target 1 --out m.elm {shell.quick}")
    expected = shell("predict m.elm inputs.data").stdout
    assert shell("predict m.elm all.closed").stdout == expected
    assert "ends in a separator" in shell("predict m.elm inputs.closed", code=1).stderr
    shell(f"fit all.closed --target 1 --out m.elm {shell.quick}")
    assert shell("predict m.elm inputs.closed").stdout == expected


@pytest.mark.parametrize(
    "labels", [("-1", "1"), ("007", "7.50"), ("None", "Très bien"), ("TRUE", "FALSE")]
)
def test_labels_come_back_as_written_and_rows_without_one_are_counted(shell, blobs, labels):
    y = blobs["y"].replace_strict(["no", "yes"], labels).scatter([0, 1], [None, "NA"])
    summary = shell.fit(blobs.with_columns(y))
    assert (summary["rows"], summary["rows_without_target"]) == (118, 2)
    output = shell.table("predict m.elm data.csv")["prediction"]
    assert (len(output), set(output)) == (120, set(labels))
    assert shell.json("evaluate m.elm data.csv")["scored_rows"] == 118


def test_a_number_in_a_sheet_is_the_label_that_it_is_in_text(shell, blobs):
    blobs = blobs.with_columns(blobs["y"].replace_strict({"no": 0.125, "yes": 1.375}))
    book = openpyxl.Workbook()
    for row in [blobs.columns, *blobs.rows()]:
        book.active.append(row)
    book.save("data.xlsx")
    assert shell.fit(blobs)["classes"] == ["0.125", "1.375"]
    assert shell.json("evaluate m.elm data.xlsx") == shell.json("evaluate m.elm data.csv")


def test_an_array_of_another_shape_is_refused(shell, rng):
    np.savez("small.npz", X=rng.random((20, 2, 2)), y=np.arange(20) % 2)
    np.savez("large.npz", X=rng.random((20, 3, 3)))
    shell(f"fit small.npz --target y --out m.elm {shell.quick}")
    assert "had 4 at the fit" in shell("predict m.elm large.npz", code=1).stderr


def test_spellings_of_a_label_are_one_class(shell, blobs):
    summary = shell.fit(blobs.with_columns(blobs["y"].scatter([0, 1], ["YES", "No"])))
    assert summary["classes"] == ["no", "yes"]
    assert "'YES' as 'yes'" in summary["notes"][0]


@pytest.mark.parametrize(
    ("labels", "later"),
    [
        (("N", "Y"), ("n", "y")),
        (("-1", "+1"), ("-1", "1")),
        (("0", "1"), ("FALSE", "TRUE")),
        (("0,5", "7,5"), ("0.5", "7.50")),
        (("=A1", "@b"), ("'=A1", "'@b")),
    ],
)
def test_a_later_file_may_spell_the_classes_otherwise(shell, blobs, labels, later):
    first, second = (
        blobs.with_columns(blobs["y"].replace_strict(["no", "yes"], pair))
        for pair in (labels, later)
    )
    classes = shell.fit(first)["classes"]
    expected = shell.json("evaluate m.elm data.csv")["accuracy"]
    second.write_csv("new.csv")
    result = shell.json("update m.elm new.csv --force")
    assert result["before"]["accuracy"] == expected
    assert f"{later[1]!r} as {labels[1]!r}" in result["notes"][0]
    assert shell.json("info m.elm")["classes"] == classes


def test_a_short_code_in_another_case_is_new_only_where_case_counted(shell, blobs):
    shell.fit(pl.DataFrame({"land": ["US", "AA", "Aa"] * 40, "y": ["p", "q", "r"] * 40}))
    Path("new.csv").write_text("land\nUS\nus\naa\n")
    result = shell("predict m.elm new.csv --probabilities")
    _, upper, lower, other = result.stdout.split()
    assert upper == lower != other
    assert "such as 'aa', in 1 row" in result.stderr


def test_classes_that_differ_only_in_case_are_pointed_out(shell, blobs):
    summary = shell.fit(blobs.with_columns(y=pl.Series(["Y", "N", "y"] * 40)))
    assert summary["classes"] == ["N", "Y", "y"]
    assert "'Y' and 'y' are two classes" in summary["notes"][0]


def test_a_dash_among_truths_is_a_gap(shell, blobs):
    flag = pl.Series(["-", *["TRUE", "FALSE"] * 59, "TRUE"])
    assert shell.fit(blobs.with_columns(flag=flag))["columns"]["flag"] == "true or false"
    assert shell.table("predict m.elm data.csv").height == 120


def test_a_name_that_the_console_lacks_is_escaped(shell, blobs):
    shell.fit(blobs.rename({"a": "東"}))
    assert "\\u6771" in CliRunner(charset="cp1252").invoke(app, "info m.elm").stdout


def test_a_separator_is_one_character(shell, blobs):
    assert "one character" in shell("fit data.csv --target y --separator ';;'", code=2).stderr
    blobs.write_csv("data.csv", separator="\t")
    assert shell.json(f"fit data.csv --target y --separator tab {shell.quick}")["rows"] == 120


def test_text_keeps_every_label_of_the_target_as_a_class(shell, blobs):
    labels = ["01", "1", "EU", "NA"]
    blobs = blobs.with_columns(y=pl.Series(labels * 30))
    assert sum("--text 'y'" in text for text in shell.fit(blobs)["notes"]) == 2
    assert shell.fit(blobs, "--text y")["classes"] == labels


def test_a_word_in_the_held_out_rows_alone_makes_its_column_text_in_every_fold(shell, blobs):
    odd = pl.int_range(120) == 7
    columns = {"kind": pl.when(odd).then(pl.lit("maybe")).otherwise((pl.col("a") > 0).cast(str))}
    described = shell.fit(blobs.with_columns(**columns, flag=pl.col("b") > 0))["columns"]
    assert (described["kind"], described["flag"]) == ("2 categories", "true or false")


def test_guesses_can_be_overridden(shell, homes):
    homes = homes.drop("y").rename({"rooms": "y"})
    assert shell.fit(homes)["task"] == "classification"
    summary = shell.fit(homes, "--task regression --drop garden --text built")
    assert "r2" in summary
    assert summary["columns"]["garden"] == "not used: dropped"
    assert "categories" in summary["columns"]["built"]


@pytest.mark.parametrize("weights", ["", "--set class_weight=balanced"])
def test_update_learns_new_classes_and_can_leave_the_model_alone(shell, blobs, weights):
    shell.fit_once(blobs, weights)
    before = Path("m.elm").read_bytes()
    blobs.with_columns(pl.col("a") + 20, y=pl.lit("far")).write_csv("new.csv")
    assert shell.json("update m.elm new.csv --out next.elm")["before"]["accuracy"] == 0
    assert shell.json("evaluate next.elm new.csv")["accuracy"] == 1
    assert shell.json("evaluate next.elm data.csv")["accuracy"] > 0.8
    assert Path("m.elm").read_bytes() == before


def test_every_public_model_has_a_name_and_every_name_a_model():
    public = [
        getattr(elmwood, name)
        for name in elmwood.__all__
        if name.endswith(("Classifier", "Regressor"))
    ]
    reached = {type(build_estimator(spec, "classification", [], 0)) for spec in MODELS.values()}
    assert reached == {cls for cls in public if is_classifier(cls())}
    for cls in public:
        spec, task = find_model(cls.__name__)
        assert type(build_estimator(spec, task, [], 0)) is cls
        assert is_regressor(cls()) == (task == "regression")


def test_set_reads_values_and_reaches_into_the_autoencoder():
    settings = [
        "autoencoder__fisher=0.5",
        "autoencoder=FisherAutoencoder",
        "hidden-layer-sizes=9,20",
    ]
    model = build_estimator(
        find_model("ML-FELM")[0], "classification", [*settings, "fit_intercept=false"], 3
    )
    assert (model.autoencoder.fisher, model.hidden_layer_sizes) == (0.5, (9, 20))
    assert (model.fit_intercept, model.random_state) == (False, 3)


@pytest.mark.parametrize(
    "model",
    [
        "h-elm --set hidden_layer_sizes=8,30",
        "hi-dkielm --set max_hidden=2 --set hidden_layer_sizes=4 --set max_evals=60",
        "kelm",
        "em-elm --set max_hidden=8",
    ],
)
def test_other_models_fit_save_and_predict(shell, blobs, model):
    blobs.write_csv("data.csv")
    assert shell.json(f"fit data.csv --target y --out m.elm --model {model}")["accuracy"] > 0.7
    assert shell.json("evaluate m.elm data.csv")["accuracy"] > 0.7


@pytest.mark.parametrize(("model", "widths"), [("ml-felm", [1, 1, 30]), ("multilayer", [30])])
def test_a_papers_name_keeps_every_layer_and_the_output_tells(shell, blobs, model, widths):
    # Codes of one number lose what the classes differ in.
    blobs.with_columns(y=(pl.col("a") > 0.8) ^ (pl.col("b") > 0.8)).write_csv("data.csv")
    command = f"fit data.csv --target y --out m.elm --model {model} --set hidden_layer_sizes=1,1,30"
    assert shell.json(command)["fitted"] == {"hidden_layer_sizes": widths}
    assert f" of {', '.join(map(str, widths))} nodes" in shell("info m.elm").stdout


def test_a_papers_name_sets_what_the_defaults_would_choose():
    def parameters(name):
        return build_estimator(MODELS[name], "classification", [], 0).get_params()

    stacks = [name for name, spec in MODELS.items() if spec.family == "MultilayerELM"]
    assert [name for name in stacks if parameters(name)["depth"] != "full"] == ["multilayer"]
    assert parameters("ml-felm")["autoencoder__scatter"] == "hidden"
    assert parameters("kelm")["n_centers"] is parameters("ki-elm")["n_centers"] is None
    assert parameters("hi-dkielm")["hidden_layer_sizes"] == (100,)
    assert parameters("ss-elm")["laplacian_power"] == 1


@pytest.mark.parametrize("option", ["--target", "--target y --group", "--target y --time"])
def test_a_repeated_option_does_not_turn_its_first_column_into_an_input(shell, option):
    result = shell(f"fit data.csv {option} a {option.split()[-1]} b", code=2)
    assert "takes one column; got 'a' and 'b'" in result.stderr


def test_the_semi_supervised_model_takes_the_rows_without_a_label(shell, blobs):
    blobs = blobs.with_columns(blobs["y"].scatter(range(40, 120), [None, "-1"] * 40))
    shares = []
    for rows in (blobs, blobs[:40]):
        rows.write_csv("data.csv")
        command = "fit data.csv --target y --out m.elm --model ss-elm --set hidden_layer_sizes=30"
        assert shell.json(command)["classes"] == ["no", "yes"]
        shares.append(elmwood.load("m.elm").predict_proba(blobs))
    assert not np.allclose(*shares)


def test_reports_show_the_scores_and_keep_text_as_text(shell, blobs):
    summary = shell.fit(blobs.rename({"a": "<script>"}), "--report fit.html")
    page = Path("fit.html").read_text("utf-8")
    assert f"{summary['auc']:.3f}" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    scores = shell.json("evaluate m.elm data.csv --report again.html")
    assert f"{scores['auc']:.3f}" in Path("again.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv --target color", "Did you mean 'colour'?"),
        ("fit data.csv --target 0", "positions run from 1 to 4"),
        ("fit data.csv --target y --drop c,a", "--drop 'c' is no column"),
        ("fit data.csv --target y --drop a,b,colour", "no column to learn from"),
        ("fit data.csv --target y --group y", "cannot be --drop, --group"),
        ("fit data.csv --target y --time colour", "--time needs dates or numbers"),
        ("fit data.csv --target y --task regression", "not numbers"),
        ("fit data.csv --target a --task classification", "too many for classes"),
        ("fit data.csv --target y --model mlfelms", "Did you mean ml-felm?"),
        ("fit data.csv --target a --model conv", "only classifies"),
        ("fit data.csv --target y --model elm --set hidden=5", "Did you mean n_hidden?"),
        ("fit data.csv --target y --model elm --set n_hidden=x", "must be a positive integer"),
        ("fit data.csv --target y --model elm --set alpha={[]:1}", "must be 'auto' or"),
        ("fit data.csv --target y --model elm --set random_state=x", "takes a whole number"),
        ("fit data.csv --target y --model elm --set device=cuda:99", "cuda"),
        ("fit data.csv --target y --model elm --effort fast", "goes with --model auto"),
        ("predict m.elm data.csv --out new.elm", "name a .csv"),
        ("fit data.csv --target y --out few.csv", "would replace the table few.csv"),
        ("evaluate m.elm data.csv --report cut.elm", "would replace the model cut.elm"),
        ("predict m.elm other.csv", "It has 'width'"),
        ("fit data.csv --target y --out ./data.csv", "would replace data.csv"),
        ("fit data.csv --target y --out a --report a", "would replace a"),
        ("fit data.csv --target y --out nowhere/m.elm", "folder does not exist"),
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit empty.csv --target y", "empty.csv is empty"),
        ("fit few.csv --target y", "at least 4 rows"),
        ("predict m.elm few.csv", "lacks the column 'b'"),
        ("predict m.elm data.csv --out m.elm", "would replace m.elm"),
        ("predict m.elm data.csv --out link.csv", "would replace data.csv"),
        ("predict m.elm data.csv --out out.xlsx", "name a .csv"),
        ("predict m.elm data.csv --interval 0.9", "Try --probabilities"),
        ("predict data.csv m.elm", "not an elmwood model"),
        ("update m.elm data.csv --out data.csv", "would replace data.csv"),
        ("evaluate cut.elm data.csv", "cut off"),
    ],
)
def test_a_mistake_gets_a_short_message_and_changes_no_file(shell, files, command, message):
    for name, content in files.items():
        Path(name).write_bytes(content)
    Path("link.csv").hardlink_to("data.csv")
    result = shell(command, code=1)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == files | {
        "link.csv": files["data.csv"]
    }


@pytest.fixture
def files(shell, blobs):
    shell.fit_once(blobs)
    made = {name: Path(name).read_bytes() for name in ("data.csv", "m.elm")}
    return made | {
        "empty.csv": b"",
        "other.csv": b"a,width,colour\n1,2,red\n",
        "cut.elm": made["m.elm"][:999],
        "few.csv": b"a,colour,y\n1,red,no\n",
    }


def test_a_model_that_cannot_be_updated_names_those_that_can(shell, blobs):
    blobs.write_csv("data.csv")
    shell("fit data.csv --target y --out m.elm --model i-elm --set max_hidden=3")
    assert "can: auto, " in shell("update m.elm data.csv", code=1).stderr


def test_export_predicts_the_same_and_refuses_text_by_name(shell, blobs):
    shell.fit_once(blobs)
    assert "'colour'" in shell("export m.elm --onnx m.onnx", code=1).stderr
    shell.fit(blobs, "--drop colour")
    shell("export m.elm --onnx m.onnx")
    inputs = {"X": blobs["a", "b"].to_numpy().astype(np.float32)}
    labels = onnxruntime.InferenceSession("m.onnx").run(["label"], inputs)[0]
    assert_array_equal(labels, shell.table("predict m.elm data.csv")["prediction"])


def test_a_model_saved_from_python(shell, blobs):
    elmwood.save(elmwood.ELMClassifier(9).fit(blobs["a", "b"], blobs["y"]), "m.elm")
    assert list(shell.json("info m.elm")["columns"]) == ["a", "b"]
