"""Files are found where the system finds them, whatever their names."""

import os

import pytest


def test_database_above_a_linked_folder(cli, matmul):
    (cli.folder / "real/inner").mkdir(parents=True)
    (cli.folder / "link").symlink_to("real/inner")
    cli.tune(matmul, 1, "--db", "link/../up.db")
    assert [path.relative_to(cli.folder).as_posix() for path in cli.folder.rglob("up.db")] == ["real/up.db"]
    assert cli.apply(matmul, "--db", "link/../up.db") == {"exact"}


@pytest.mark.parametrize("name", [":memory:", "file:a?mode=ro#b", '-Bob\'s "100%41" é'])
def test_awkward_file_names(cli, matmul, name):
    (cli.folder / matmul).rename(cli.folder / f"{name}.te")
    cli.call("tuned", "--trials", 1, f"--db={name}", "--", f"{name}.te")
    cli.call("apply-best", "--require-tuned", f"--db={name}", f"--out={name}.so", "--", f"{name}.te")
    assert cli.names() == [name + suffix for suffix in ("", ".h", ".so", ".te")]


def test_json_is_utf8_when_a_file_name_is_not(cli, matmul):
    name = os.fsdecode(b"caf\xe9.te")
    (cli.folder / matmul).rename(cli.folder / name)
    assert cli.json("tuned", "tasks", name)[0]["name"] == "caf\ufffd"
    assert cli.json("apply-best", name, "-o", "model.so")["tasks"][0]["name"] == "caf\ufffd"
