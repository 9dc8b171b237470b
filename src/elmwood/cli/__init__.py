"""The `elmwood` command. Each command imports what it needs, so that `--help` is quick."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from elmwood import __version__
from elmwood.cli import options as o
from elmwood.cli.console import check_outputs, print_result, report_problems
from elmwood.cli.model_names import MODELS

if TYPE_CHECKING:
    from elmwood.tabular.files.table import FileOptions

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _examples(*commands: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  elmwood {command}" for command in commands)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"elmwood {__version__}")
        raise typer.Exit


@app.callback(
    epilog=_examples(
        "fit homes.csv --target price --out homes.elm",
        "predict homes.elm new.csv --out prices.csv",
    )
)
def elmwood(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Extreme learning machines that tune themselves and train in seconds."""
    # Without this, Polars panics on a Parquet file whose time zone is an offset such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


@app.command(
    epilog=_examples(
        "fit homes.csv --target price --out homes.elm --report homes.html",
        "fit visits.xlsx --target outcome --group patient --drop notes --out visits.elm",
        "fit headerless.data --target -1 --model ml-felm --set hidden_layer_sizes=200,1000",
    )
)
@o.reads_table
def fit(
    data: o.Data,
    target: Annotated[
        list[str],
        o.column("--target", "What to predict: a name, or a position from 1; -1 is the last."),
    ],
    out: Annotated[Path | None, o.file("--out", "Where to save the model.")] = None,
    task: Annotated[o.Task | None, Option(help="The task, if the guess is wrong.")] = None,
    model: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(MODELS)}.")] = "auto",
    effort: Annotated[o.Effort | None, Option(help="How hard the auto model tries.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter of the model. Repeatable."),
    ] = None,
    drop: Annotated[list[str] | None, o.column("--drop", "Leave it out. Repeatable.")] = None,
    text: Annotated[
        list[str] | None, o.column("--text", "Read it as categories. Repeatable.")
    ] = None,
    group: Annotated[
        list[str] | None, o.column("--group", "Score on groups that the model has not seen.")
    ] = None,
    time: Annotated[list[str] | None, o.column("--time", "Score on the latest rows.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seed of the split and the model.")] = 0,
    report: o.Report = None,
    keep_rows: o.KeepRows = False,
    as_json: o.Json = False,
    *,
    options: "FileOptions",
) -> None:
    """Train a model on a table, score it on held-out rows, and save it."""
    from elmwood.cli.estimators import build_estimator, find_model, needs_all_rows
    from elmwood.cli.fitting import fit_and_score
    from elmwood.cli.summary import summarize, summary_lines, write_page
    from elmwood.cli.training_data import ColumnRoles, read_training_data
    from elmwood.cli.updating import locked
    from elmwood.io import save

    roles = ColumnRoles(
        o.only_one("--target", target) or "",
        drop or [],
        text or [],
        o.only_one("--group", group),
        o.only_one("--time", time),
    )
    with report_problems() as notes:
        check_outputs([data], model=out, report=report)
        spec, implied_task = find_model(model)
        settings = settings or []
        if effort:
            settings = [f"effort={effort}", *settings]
        is_semi_supervised = spec.family == "SemiSupervisedELM"
        training_data, sample = read_training_data(
            data,
            options,
            roles,
            task or implied_task,
            ("-1",) if is_semi_supervised else (),
            seed,
            # The task is not known yet, but every family has a classifier.
            lambda *size: needs_all_rows(
                build_estimator(spec, "classification", settings, 0), *size
            ),
        )
        estimator = build_estimator(spec, training_data.schema.target.task, settings, seed)
        fitted, validation = fit_and_score(
            training_data, sample, estimator, seed, is_semi_supervised
        )
        fitted.facts_["keeps_rows"] = keep_rows
        summary = summarize(fitted, keep_rows)
        if out:
            with locked(out, create=False):  # A running update would overwrite the new model.
                save(fitted, out, keep_rows=keep_rows)
        if report:
            write_page(
                report,
                fitted,
                validation.model,
                validation.X,
                validation.y,
                data=data,
                which_rows=summary["validation"],
                notes=notes,
                model_file=out,
            )
        saved = f"Saved the model to {out}" if out else "Nothing was saved; --out FILE does that."
        print_result(
            summary | {"notes": list(notes)}, [*summary_lines(summary), "", saved], as_json
        )


@app.command(
    epilog=_examples(
        "predict homes.elm new.csv --out prices.csv --keep id --interval 0.9",
        "predict visits.elm today.xlsx --probabilities",
    )
)
@o.reads_table
def predict(
    model: o.ModelFile,
    data: o.Data,
    out: Annotated[
        Path | None, o.file("--out", "A .csv, .tsv or .parquet file; else CSV is printed.")
    ] = None,
    keep: Annotated[
        list[str] | None, o.column("--keep", "Copy it to the output. Repeatable.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add the probability of each class.")
    ] = False,
    interval: Annotated[
        float | None, Option(metavar="SHARE", help="Add bounds that hold this share of targets.")
    ] = None,
    *,
    options: "FileOptions",
) -> None:
    """Predict the target for each row of a table."""
    from elmwood.cli import saved_model
    from elmwood.cli.input_file import open_input_file
    from elmwood.io.table_writer import require_writable_format, write_table
    from elmwood.tabular.notes import counted

    out = None if out == Path("-") else out
    with report_problems():
        check_outputs([model, data], table=out)
        if out:
            require_writable_format(out)
        fitted = saved_model.load_table_model(model)
        saved_model.check_predict_options(fitted, probabilities, interval)
        file = open_input_file(fitted, data, options, has_target=False)
        write_table(saved_model.predict(file, keep or [], probabilities, interval), out, model)
        if out:
            typer.echo(f"Wrote {counted(file.sample.n_rows, 'prediction')} to {out}", err=True)


@app.command(epilog=_examples("evaluate homes.elm sold.csv --report sold.html"))
@o.reads_table
def evaluate(
    model: o.ModelFile,
    data: o.Data,
    report: o.Report = None,
    as_json: o.Json = False,
    *,
    options: "FileOptions",
) -> None:
    """Score a model on a table that holds the target."""
    from elmwood.cli import saved_model
    from elmwood.cli.input_file import open_input_file
    from elmwood.cli.summary import score_lines, write_page
    from elmwood.tabular.notes import counted

    with report_problems() as notes:
        check_outputs([model, data], report=report)
        fitted = saved_model.load_table_model(model)
        file = open_input_file(fitted, data, options, has_target=True)
        result = saved_model.evaluate(file)
        if report:
            which = "of this file" if file.sample.is_whole else "drawn at random from this file"
            X, y = file.random_labelled_rows()
            write_page(
                report,
                fitted,
                fitted,
                X,
                y,
                data=data,
                which_rows=which,
                notes=notes,
                model_file=model,
            )
        heading = f"Scores on {counted(result['scored_rows'], 'row')} of {data.name}"
        lines = [heading, *score_lines(result)]
        print_result(result | {"notes": list(notes)}, lines, as_json)


@app.command(
    epilog=_examples("update homes.elm march.csv", "update homes.elm march.csv --out v2.elm")
)
@o.reads_table
def update(
    model: o.ModelFile,
    data: o.Data,
    out: Annotated[Path | None, o.file("--out", "Save here, and leave MODEL as it is.")] = None,
    force: Annotated[
        bool, Option("--force", help="Learn the rows even if they are not new, or look wild.")
    ] = False,
    keep_rows: o.KeepRows = False,
    as_json: o.Json = False,
    *,
    options: "FileOptions",
) -> None:
    """Train a model further on new rows, without the old ones."""
    from elmwood.cli import updating
    from elmwood.cli.input_file import open_input_file
    from elmwood.cli.saved_model import load_table_model
    from elmwood.cli.summary import score_lines
    from elmwood.io import save
    from elmwood.io.atomic import replacing
    from elmwood.tabular.notes import counted

    with report_problems() as notes:
        out = out or model
        check_outputs([data], model=out)
        with updating.locked(out, create=out.exists() and out.samefile(model)):
            fitted = load_table_model(model)
            updating.check_updatable(fitted)
            file = open_input_file(fitted, data, options, has_target=True)
            before = updating.update(file, force)
            keep_rows |= fitted.facts_.get("keeps_rows", False)
            fitted.facts_["keeps_rows"] = keep_rows
            with replacing(out, source=model) as draft:
                save(fitted, draft, keep_rows=keep_rows)
        n_rows, n_added = fitted.facts_["rows"], before["scored_rows"]
        lines = [
            f"Scores on {counted(n_added, 'new row')}, before the update",
            *score_lines(before),
        ]
        lines += ["", f"Saved the model to {out}. It has now learnt {n_rows} rows."]
        facts = {"rows": n_rows, "added_rows": n_added, "before": before, "notes": list(notes)}
        print_result(facts, lines, as_json)


@app.command(epilog=_examples("info homes.elm", "info homes.elm --json"))
def info(model: o.ModelFile, as_json: o.Json = False) -> None:
    """Show a model's columns, parameters and scores."""
    from elmwood.cli.summary import leaderboard_lines, summarize, summary_lines
    from elmwood.io import load

    with report_problems():
        fitted = load(model)
        try:
            summary = summarize(fitted)
            lines = summary_lines(summary) + leaderboard_lines(summary)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{model} was edited: its scores are malformed.") from error
        print_result(summary, lines, as_json)


@app.command(epilog=_examples("export wine.elm --onnx wine.onnx"))
def export(
    model: o.ModelFile,
    onnx: Annotated[Path, o.file("--onnx", "Where to write the graph.")],
    input_dtype: Annotated[o.InputDtype, Option(help="The type of the graph's input.")] = "auto",
) -> None:
    """Write a model whose columns are numbers as an ONNX graph."""
    from elmwood.cli.estimators import centers_are_rows
    from elmwood.io import load
    from elmwood.io.atomic import replacing
    from elmwood.io.onnx_export import to_onnx
    from elmwood.tabular.notes import note

    with report_problems():
        check_outputs([model], graph=onnx)
        fitted = load(model)
        try:
            with replacing(onnx, source=model) as draft:
                to_onnx(fitted, draft, input_dtype=input_dtype)
        except TypeError as error:  # The file holds something else than a predictor.
            raise ValueError(error) from error
        if centers_are_rows(getattr(fitted, "estimator_", fitted)):
            note("This model's centres are training rows, and the graph holds them.")
        typer.echo(f"Wrote {onnx}. Its metadata lists the columns that its input X takes.")


@app.command(epilog=_examples("demo", "demo --seed 1"))
def demo(
    seed: Annotated[int, Option(min=0, help="Seed of the split and the models.")] = 0,
) -> None:
    """Train ELM, ML-ELM and ML-FELM on built-in handwritten digits."""
    from elmwood.cli.digits_demo import demo_lines

    for line in demo_lines(seed):
        typer.echo(line)
