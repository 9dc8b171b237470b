import numpy as np
import pytest
from safetensors.numpy import load_file


def test_the_default_model_goes_through_every_command(shell, homes):
    homes[:150].write_csv("old.csv")
    homes[150:].write_csv("new.csv")
    printed = shell("fit old.csv --target Y --out m.elm --effort fast").stdout
    assert all(word in printed for word in ("regression", "an identifier", "5 categories", "R²"))
    assert shell.json("evaluate m.elm new.csv")["r2"] > 0.7
    updated = shell.json("update m.elm new.csv")
    assert (updated["rows"], updated["added_rows"]) == (200, 50)
    info = shell.json("info m.elm")
    assert info["model"] == "AutoELMRegressor"
    assert info["r2"] > 0.8 > 0.01 > info["baseline"]["r2"]
    assert "Candidates" in shell("info m.elm").stdout
    after = shell.json("evaluate m.elm new.csv")
    assert after["r2"] > updated["before"]["r2"]


@pytest.mark.parametrize("option", ["--group rooms", "--time sold_on", "--time sold_on --group id"])
def test_the_default_model_takes_groups_and_time(shell, homes, option):
    homes[::2].write_csv("data.csv")
    assert shell.json(f"fit data.csv --target y --effort fast --out m.elm {option}")["r2"] > 0.3


def test_rows_are_stored_only_on_request_and_info_says_so(shell, homes):
    def share_of_prices_in_file():
        return max(np.isin(homes["y"], tensor).mean() for tensor in load_file("m.elm").values())

    homes[150:].write_csv("more.csv")
    assert not shell.fit(homes[:150])["holds_rows"]
    assert "Privacy" not in shell("info m.elm").stdout
    assert share_of_prices_in_file() < 0.02
    assert shell.fit(homes[:150], "--keep-rows")["holds_rows"]
    shell("update m.elm more.csv")
    assert "holds training rows" in shell("info m.elm").stdout
    assert share_of_prices_in_file() > 0.95
    homes[:20].write_csv("data.csv")
    assert "centres are training rows" in shell("fit data.csv --target y --model kelm").stdout
