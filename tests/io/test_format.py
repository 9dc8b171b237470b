"""The table of records agrees with the manual, and with the classes that it stores."""

import re
import subprocess
import sys
from dataclasses import MISSING, fields
from pathlib import Path
from pkgutil import resolve_name

import pytest

from elmwood.io.records import ESTIMATORS, RECORDS, TABLE_MODEL

PAGE = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text("utf-8")


def test_the_manual_lists_every_tag_and_field():
    estimators, records = PAGE.split("## Estimators")[1].split("## Records that predict")
    rows = re.findall(r"^\| `(\w+)` \|([^|]*)\|", records, re.MULTILINE)
    listed = {tag: set(re.findall(r"`(\w+)`", cell)) for tag, cell in rows}
    expected = {tag: set(record.attributes) for tag, record in RECORDS.items()}
    assert listed == expected | {"table_model": set(TABLE_MODEL)}
    assert set(re.findall(r"`(\w+)`", estimators.split("one of:")[1])) == set(ESTIMATORS)


@pytest.mark.parametrize("tag", RECORDS)
def test_a_record_has_every_attribute_of_its_class(tag):
    declared = fields(resolve_name(RECORDS[tag].location))
    # Only a cache, which has a factory for its empty state, may be left out.
    needed = {field.name for field in declared if field.default_factory is MISSING}
    assert needed <= set(RECORDS[tag].attributes.values()) <= {field.name for field in declared}


def test_what_predicts_needs_no_scikit_learn():
    modules = {record.location.split(":")[0] for record in RECORDS.values()}
    # These also hold the code that trains.
    modules = {name for name in modules if not re.search(r"\.(auto|estimators|growth)\.", name)}
    code = f"import sys, {', '.join(sorted(modules))}; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
