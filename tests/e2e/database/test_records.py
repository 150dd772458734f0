"""The database's views, and which records apply where."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from network import Network

HERE = Path(__file__).parent
VIEWS = {
    "trials": "id job task_key task_name target threads device schedule status latency_ms gflops created_at "
    "error predicted_score origin round runner repeats spread cache_mode",
    "best": "task_key task_name target threads device schedule latency_ms gflops",
    "jobs": "id model target threads device state trials_done trials_wanted",
    "model_tasks": "model task_key weight",
    "model_best": "job model task_key task_name weight schedule latency_ms is_task_best",
    "progress": "job trials seconds estimated_ms",
}


@pytest.mark.parametrize("view", VIEWS)
def test_view_has_its_columns(cli, tuned_net, view):
    assert cli.query(f"SELECT {', '.join(VIEWS[view].split())} FROM {view}")


def test_views_agree_with_the_tasks_and_each_other(cli, tuned_net):
    tasks = {task["key"]: task for task in cli.json("tuned", "tasks", "net.onnx")}
    weights = sorted((key, task["weight"]) for key, task in tasks.items())
    assert sorted(cli.query("SELECT task_key, weight FROM model_tasks")) == weights
    assert sorted(key for (key,) in cli.query("SELECT task_key FROM best")) == sorted(tasks)
    for key, name, latency_ms, gflops in cli.query(
        "SELECT task_key, task_name, latency_ms, gflops FROM trials"
    ):
        assert name == tasks[key]["name"]
        assert gflops == pytest.approx(tasks[key]["flops"] / latency_ms / 1e6)
    assert not cli.query("SELECT task_key, schedule FROM best EXCEPT SELECT task_key, schedule FROM trials")
    assert cli.value("SELECT max(trials) FROM progress") == 48


def test_omitted_choices_come_from_the_database(cli, matmul):
    cli.tune(matmul, 3, "--target", "llvm-avx2", "--threads", 3, "--device", "Bob's board; --")
    report = cli.json("apply-best", matmul, "-o", "model.so", "--require-tuned")
    assert (report["target"], report["threads"], report["device"]) == ("llvm-avx2", 3, "Bob's board; --")


@pytest.mark.parametrize(
    "other", [("--threads", 2), ("--target", "llvm-avx512"), ("--device", "other")], ids=lambda pair: pair[0]
)
def test_records_do_not_cross_unannounced(cli, matmul, other):
    cli.tune(matmul, 3, "--target", "llvm-avx2", "--threads", 1, "--device", "board")
    cli.refuses("apply-best", matmul, "-o", "model.so", "--require-tuned", *other, saying=["tuned"])
    assert cli.apply(matmul, *other) in ({"adapted"}, {"default"})


@pytest.mark.parametrize(("option", "values"), [("threads", [1, 3]), ("device", ["left", "right"])])
def test_several_choices_are_listed_and_kept_apart(cli, matmul, option, values):
    for value in values:
        cli.tune(matmul, 3, f"--{option}", value)
    counts = cli.query(f"SELECT {option}, count(*) FROM trials GROUP BY job ORDER BY job")
    assert counts == [(value, 3) for value in values]
    cli.refuses("apply-best", matmul, "-o", "model.so", saying=[f"--{option} {value}" for value in values])
    for value in values:
        assert cli.apply(matmul, f"--{option}", value) == {"exact"}


def test_another_model_s_records_offer_no_choice(cli, net, matmul):
    cli.tune("net.onnx", 2, "--threads", 1)
    cli.tune(matmul, 2, "--threads", 3)
    assert cli.json("apply-best", matmul, "-o", "model.so")["threads"] == 3


def test_one_task_that_another_model_shares_decides_nothing(cli):
    for name, channels in ("theirs", 5), ("ours", 7):
        net = Network()
        net.output(net.softmax(net.input("logits", [1, 1000])), "classes")
        net.output(net.conv(net.input("image", [1, 3, 9, 9]), channels, 3), "maps")
        net.save(cli.folder / f"{name}.onnx")

    def setting(model):
        report = cli.json("apply-best", model, "-o", "model.so")
        return (report["target"], report["threads"], report["device"]), report["default"] < len(
            report["tasks"]
        )

    usual, _ = setting("ours.onnx")
    cli.tune("theirs.onnx", 8, "--threads", 3, "--device", "board")
    assert setting("ours.onnx") == (usual, True)
    assert setting("theirs.onnx") == ((usual[0], 3, "board"), True)


def test_one_trial_of_the_model_itself_decides(cli, net):
    cli.tune("net.onnx", 1, "--threads", 3, "--device", "board")
    cli.call("tuned", "db", "export", "-o", "best.db")
    for database in "tuned.db", "best.db":
        report = cli.json("apply-best", "net.onnx", "-o", "model.so", "--db", database)
        assert (report["threads"], report["device"], report["exact"]) == (3, "board", 1)


def test_a_new_task_starts_from_the_best_of_a_similar_one(cli, matmul):
    cli.tune(matmul, 2, "--threads", 1)
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database, database:
        database.execute("UPDATE incumbents SET record = 2")  # whichever the clock chose
    [stage] = json.loads(cli.value("SELECT schedule FROM best"))["stages"]
    text = (cli.folder / matmul).read_text().replace("output ", "")
    (cli.folder / "relu.te").write_text(text + "output d[i:48, j:80] = max(c[i, j], 0.0)\n")
    cli.tune("relu.te", 2, "--threads", 1)
    tried = cli.query("SELECT schedule FROM trials WHERE job = 2")
    assert stage["loops"] in [json.loads(schedule)["stages"][0]["loops"] for (schedule,) in tried]


def test_database_is_one_file_that_can_move(cli, tuned_net):
    assert [path.name for path in cli.folder.glob("tuned.db*")] == ["tuned.db"]
    (cli.folder / "tuned.db").rename(cli.folder / "it's 100%?.db")
    assert cli.apply("net.onnx", "--db", "it's 100%?.db") == {"exact"}


def test_command_line_wins_over_config(cli, matmul):
    (cli.folder / "config.json").write_text(json.dumps({"trials": 50, "threads": 3}))
    cli.tune(matmul, 2, "--config", "config.json")
    assert cli.query("SELECT threads, trials_done FROM jobs") == [(3, 2)]


def test_seed_repeats_the_sampling(cli, matmul):
    def sample(seed):
        cli.call("tuned", matmul, "--trials", 6, "--seed", seed)
        schedules = cli.query("SELECT schedule FROM trials ORDER BY schedule")
        (cli.folder / "tuned.db").unlink()
        return schedules

    assert sample(1) == sample(1) != sample(2)


def test_a_database_of_format_1_still_serves(cli, matmul):
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database:
        database.executescript((HERE / "format_1.sql").read_text())
    trials = cli.query("SELECT * FROM trials")
    assert cli.apply(matmul, "--require-tuned") == {"exact"}
    cli.call("tuned", "db", "export", "-o", "best.db")
    cli.call("tuned", "db", "merge", "tuned.db", "--db", "merged.db")
    assert cli.apply(matmul, "--require-tuned", "--db", "merged.db") == {"exact"}
    assert cli.value("PRAGMA user_version") == 1

    cli.tune(matmul, 5, "--target", "llvm-avx2", "--threads", 1, "--device", "chip")
    assert cli.value("PRAGMA user_version") == 5
    assert [row[: len(trials[0])] for row in cli.query("SELECT * FROM trials WHERE id <= 3")] == trials
    assert cli.query("SELECT id, trials_done FROM jobs") == [(1, 5)]
