import math

import pytest

from elmwood import ELMRegressor
from elmwood.backend import cgroups


def version_2(folder, limit, used=600):
    return {
        f"{folder}/memory.max": limit,
        f"{folder}/memory.current": used,
        f"{folder}/memory.stat": "anon 400\nfile 200\nactive_file 30\ninactive_file 70",
    }


def version_1(folder, limit):
    return {
        f"{folder}/memory.limit_in_bytes": limit,
        f"{folder}/memory.usage_in_bytes": 600,
        f"{folder}/memory.stat": "inactive_file 1\ntotal_active_file 30\ntotal_inactive_file 70",
    }


@pytest.fixture
def confine(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)

    def write(membership, files):
        for name, content in ({"membership": membership} | files if membership else {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


CASES = {
    "not Linux": (None, {}, math.inf),
    "not mounted": ("0::/job", {}, math.inf),
    "no limit": ("0::/", version_2(".", "max"), math.inf),
    "a container": ("0::/", version_2(".", 1000), 500),
    "over the limit": ("0::/", version_2(".", 400), 0),
    "a parent's limit": ("0::/a/b:c", version_2("a", 1000) | version_2("a/b:c", "max"), 500),
    "a fuller parent": ("0::/a/b", version_2("a", 2000, 1900) | version_2("a/b", 1000), 200),
    "another job's limit": ("0::/a", version_2("b", 1000), math.inf),
    "version 1": ("5:cpu,cpuacct:/\n4:memory:/job\n0::/", version_1("memory/job", 1000), 500),
    "a container of version 1": ("4:memory:/docker/1f", version_1("memory", 1000), 500),
}


@pytest.mark.parametrize(("membership", "files", "room"), CASES.values(), ids=CASES)
def test_the_room_under_the_tightest_limit(confine, membership, files, room):
    confine(membership, files)
    assert cgroups.room_in_cgroups() == room


def test_a_fit_beyond_a_containers_limit_is_refused(confine, rng):
    confine("0::/", version_2(".", 10**8))
    X = rng.random((3000, 3))
    with pytest.raises(MemoryError, match=r"0\.1 GB are free"):
        ELMRegressor(2000).fit(X, X[:, 0])
