"""A job says what it is busy with, and why it has left a task without a trial."""

SCRIPTED_JOB = ("--threads", 1, "--search", "quick", "--target", "llvm-avx2")


def test_a_long_measurement_is_named_locally_and_in_status(cli, fleet, matmul):
    job = fleet.daemon("--no-local", "--runner-timeout", "5m", command=[matmul, "--trials", 1, *SCRIPTED_JOB])
    runner = fleet.scripted(job)
    lease = runner.lease()
    runner.bundle(lease)
    [task] = cli.json("tuned", "tasks", matmul)
    work = f"measuring task 0 ({task['name']})"

    job.wait_for_log(f"0/1 trials; estimated latency not known yet; {work} for ")
    report = job.job(1)
    assert (report["activity"], report["message"]) == (work, "")
    assert report["activity_seconds"] >= 1
    assert f"job 1: {work} for " in job.client("status").stdout
    assert f"\n{work} for " in job.client("status", 1).stdout


def test_a_time_limit_that_allows_no_trial_says_where_the_time_went(fleet, matmul):
    daemon = fleet.daemon("--no-local")
    runner = fleet.scripted(daemon)
    job = daemon.submit(matmul, "--trials", 1, "--time-limit", "1s", *SCRIPTED_JOB)
    while not daemon.job(job)["ended"] and not runner.poll():
        pass
    report = daemon.wait_for_end(job)
    assert (report["state"], report["trials_done"], report["activity"]) == ("stopped", 0, None)
    assert "no trial was made: the time ran out " in report["message"]


def test_tasks_that_the_trials_do_not_reach_are_counted(cli, fleet, net):
    count = len(cli.json("tuned", "tasks", "net.onnx"))
    shortfall = f"no trial for {count - 1} of {count} tasks: the trials ran out first"
    assert shortfall in cli.tune("net.onnx", 1, *SCRIPTED_JOB[:2]).stdout

    daemon = fleet.daemon()
    report = daemon.wait_for_end(daemon.submit("net.onnx", "--trials", 1, *SCRIPTED_JOB[:2]))
    assert report["state"] == "done"
    assert shortfall in report["message"]
    assert "had all its trials already" in report["message"]
