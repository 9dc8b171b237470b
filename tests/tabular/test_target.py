import polars as pl
import pytest

from elmwood.tabular.column_types import ColumnType
from elmwood.tabular.notes import TableWarning
from elmwood.tabular.target import Target


def labels(cells):
    column = pl.Series("y", cells)
    return Target.infer(column, ColumnType("text"), None).read(column)[1].to_list()


def test_na_is_a_class_among_codes_like_it():
    with pytest.warns(TableWarning, match="'NA' is read as a class, like 'EU'"):
        assert labels(["NA", "EU", "APAC", None, "?"]) == ["NA", "EU", "APAC", None, None]
    assert labels(["Na", "K", "Cl"]) == ["Na", "K", "Cl"]


@pytest.mark.parametrize("others", [["male", "female"], ["M", "F"], ["YES", "NO"]])
def test_na_is_missing_among_other_labels(others):
    assert labels(["NA", *others]) == [None, *others]


def test_a_frequent_na_that_could_be_either_is_refused():
    with pytest.raises(ValueError, match=r"could be a class or a missing value.*--text 'y'"):
        labels(["NA", "EMEA", "APAC"])
    assert labels(["NA", *["EMEA", "APAC"] * 10])[0] is None
