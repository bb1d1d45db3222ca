import sys

import pytest

from skdisc._core.memory import _cgroup_limits

V1, V2 = "memory/{}/memory.limit_in_bytes".format, "{}/memory.max".format
DOCKER = "40 36 0:36 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"


@pytest.mark.skipif(sys.platform == "win32", reason="its folders cannot be named as cgroups are")
@pytest.mark.parametrize(
    ("groups", "mounts", "files", "expected"),
    [
        ("0::/\n", "", {V2("."): 5}, [5]),
        ("0::/job/step\n", "", {V2("job/step"): "max", V2("job"): 7, V2("other"): 1}, [7]),
        ("0::/job/a:b c\n", "", {V2("job/a:b c"): 3, V2("job"): 7, V2("job/a:b c/d"): 1}, [3, 7]),
        ("5:cpu:/x\n4:memory:/job/step\n0::/\n", "", {V1("job"): 7, V1("x"): 1}, [7]),
        ("4:cpu,memory:/job\n", "", {V1("job"): 7, V1("."): 2**63 - 4096}, [7, 2**63 - 4096]),
        ("4:memory:/docker/a\n", DOCKER, {V1("."): 5, V1("docker"): 1}, [5]),
        ("4:memory:/docker/a/job\n", DOCKER, {V1("."): 5, V1("job"): 3}, [3, 5]),
        ("0::/job\n", "", {}, []),
        (None, None, {V2("."): 5}, [5]),
        (None, None, {}, []),
    ],
)
def test_limits_come_from_the_own_cgroup_and_its_ancestors(
    groups, mounts, files, expected, tmp_path
):
    texts = {f"sys/fs/cgroup/{name}": f"{limit}\n" for name, limit in files.items()}
    if groups is not None:
        texts |= {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(_cgroup_limits(tmp_path)) == expected
