"""The report and the live page, in headless Chromium."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from programs import need, wait_for

HOSTILE = "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'><!--@DATA@&amp;"
TOKEN = "0123456789abcdef-token"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, width=1300):
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False},
        )
        self.driver.get(url)

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def text(self, selector):
        """What is shown of it."""
        shown = f"[...document.querySelectorAll('{selector}')].filter(e => e.offsetParent)"
        return self.value(f"{shown}.map(e => e.innerText).join()")

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def points(self, chart):
        return self.value(f"Chart.getChart('{chart}')?.data.datasets[0].data.length")

    def assert_sound(self):
        assert self.driver.get_log("browser") == []
        assert self.value("window.hacked") is None
        assert self.value("document.querySelectorAll('img, script').length") == 2
        assert self.value("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="module")
def page():
    need("chromium", "chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    # The last keeps the browser's own services off the network.
    for flag in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(
        options=options, service=webdriver.chrome.service.Service(shutil.which("chromedriver"))
    ) as driver:
        yield Page(driver)


def report(cli, *options):
    cli.call("tuned", "report", "-o", "report.html", *options)
    return (cli.folder / "report.html").as_uri()


def edit(cli, script, *values):
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database, database:
        database.execute(script, values)


def test_an_empty_database(cli, fleet, page):
    daemon = fleet.daemon("--no-local")
    for url in report(cli), daemon.url:
        page.open(url)
        wait_for(lambda: "no jobs yet" in page.text("#jobs"))
        assert page.text("#job") == ""
        page.assert_sound()


@pytest.mark.parametrize("width", [1300, 380])
def test_a_tuned_network(cli, tuned_net, page, width):
    page.open(report(cli), width)
    tasks = cli.value("SELECT count(*) FROM model_tasks")
    assert (page.points("roofline"), page.text("#model")) == (tasks, "net.onnx")
    assert page.points("progress") == cli.value("SELECT count(*) FROM progress WHERE estimated_ms > 0")
    assert page.points("predictions") == cli.value(
        "SELECT count(*) FROM trials WHERE predicted_score > 0 AND status = 'ok'"
    )
    shares = [
        float(cell.strip("% ")) for cell in page.text("#tasks tr:not(.loops) td:nth-child(2)").split(",")
    ]
    assert sum(shares) == pytest.approx(100, abs=0.5)
    assert shares == sorted(shares, reverse=True)
    assert page.text(".loops") == ""
    page.click("#tasks button")
    assert "vector " in page.text(".loops")
    assert " += " in page.text(".loops")
    assert "No trial failed" in page.text("#failures")
    assert page.value("performance.getEntriesByType('resource').length") == 0
    page.assert_sound()


def test_tasks_keep_their_numbers_and_facts_in_a_merged_file(cli, tuned_net, page):
    """A merge stores a job's tasks in the order of their keys."""
    tasks = cli.json("tuned", "tasks", "net.onnx")
    assert [task["key"] for task in tasks] != sorted(task["key"] for task in tasks)
    edit(cli, "UPDATE job_tasks SET limited_by = iif(number = 1, 'memory', 'cache')")
    cli.call("tuned", "db", "merge", "tuned.db", "--db", "merged.db")
    page.open(report(cli, "--db", "merged.db"))

    cells = "[...document.querySelectorAll('#tasks td.task')]"
    shown = page.value(
        f"{cells}.map(c => [...c.firstChild.children, c.parentNode.cells[7]].map(e => e.textContent))"
    )
    assert sorted(shown) == sorted(
        [f"{n}  {task['name']}", task["shapes"], task["nodes"], "memory" if n == 1 else "cache"]
        for n, task in enumerate(tasks)
    )
    [job] = page.value("JSON.parse(document.getElementById('data').textContent).jobs")
    rows = job["report"]["tasks"]
    assert job["untuned_ms"] == pytest.approx(sum(row["calls"] * row["untuned_ms"] for row in rows))


def test_twenty_thousand_trials(cli, tuned_net, fleet, page):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 49 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)"
    same = "job, task_key, target, threads, device, precision, schedule, repeats, cache_mode"
    same += ", origin, round, runner"
    edit(
        cli,
        f"INSERT INTO records({same}, schedule_hash, status, error, latency_ms, predicted_score)"
        f" {numbers} SELECT {same}, i, iif(i % 100, 'ok', 'timeout'), iif(i % 100, NULL, 'no answer'),"
        " iif(i % 100, latency_ms, NULL), latency_ms * (1 + i % 7 / 9.0)"
        " FROM n JOIN records ON id = i % 48 + 1",
    )
    edit(
        cli,
        f"INSERT OR REPLACE INTO job_progress {numbers} SELECT 1, i, i / 10.0, 1 + 100.0 / i, 4.02 FROM n",
    )
    edit(cli, "UPDATE job_states SET trials_done = 20000, trials_wanted = 20000")
    for url in report(cli), fleet.daemon("--no-local").url:
        page.open(url)
        wait_for(lambda: page.points("predictions"))
        assert 1000 < page.points("predictions") <= 1500
        assert 300 < page.points("progress") <= 401
        assert page.text("#figures dd").startswith("4.02 ms,1.01 ms,4.00x,")
        assert "20,000" in page.text("#figures")
        assert page.text("#failures td") == "timeout,200,local,no answer"
        page.assert_sound()
    assert (cli.folder / "report.html").stat().st_size < 600_000


def test_names_stay_text(cli, matmul, fleet, page):
    name = HOSTILE
    shutil.copy(cli.folder / matmul, cli.folder / "<script>.te")
    cli.tune("<script>.te", 4, "--device", name)
    edit(cli, "UPDATE job_tasks SET label = ?1, nodes = 'node ' || ?1", name)
    edit(cli, "UPDATE job_progress SET untuned_ms = NULL")
    edit(
        cli,
        "UPDATE records SET status = ?1, runner = ?1, error = CAST(?1 || x'ff' AS TEXT) WHERE id = 4",
        name,
    )
    daemon = fleet.daemon("--no-local")
    fleet.scripted(daemon, name="<script>", processor=name)
    for url in report(cli), daemon.url:
        page.open(url, 380 if url.startswith("file") else 1300)
        wait_for(lambda: page.text("#model") == "<script>.te")
        for selector in "#setting", "#tasks", "#failures":
            assert name in page.text(selector)
        assert f"node {name}" in page.text("#tasks .brief")
        assert page.text("#figures dd").startswith("not known,")
        page.assert_sound()
    assert "<script>" in page.text("#runners")
    assert name in page.text("#runners")


def test_the_live_page_asks_for_the_token_and_follows_jobs(cli, matmul, fleet, page):
    daemon = fleet.daemon(token=TOKEN)
    page.open(daemon.url)
    assert page.text("#jobs") == ""
    page.driver.find_element("id", "token").send_keys(f"{TOKEN}\n")
    wait_for(lambda: "local" in page.text("#runners"))
    for threads in 1, 2:
        daemon.wait_for_end(daemon.submit(matmul, "--trials", 4, "--threads", threads))
    wait_for(lambda: "2 threads" in page.text("#setting") and page.points("roofline"))
    page.click("#jobs button")
    wait_for(lambda: "1 thread" in page.text("#setting"))
    page.assert_sound()
    daemon.stop()
    wait_for(lambda: "does not answer" in page.text("#status"))


def test_the_live_page_names_a_long_step(matmul, fleet, page):
    daemon = fleet.daemon("--no-local", "--runner-timeout", "5m")
    runner = fleet.scripted(daemon)
    daemon.submit(matmul, "--trials", 1, "--target", "llvm-avx2")
    page.open(daemon.url)
    runner.lease()
    wait_for(lambda: "measuring task 0 (matmul) for " in page.text("#setting"))


def test_what_cannot_be_reported(cli, matmul):
    cli.refuses("tuned", "report", "-o", "r.html", saying=["tuned.db: cannot open"])
    cli.tune(matmul, 1)
    cli.refuses("tuned", "report", "-o", "tuned.db", saying=["destroy the input tuned.db"])
    cli.refuses("tuned", "report", "-o", "r.html", "--job", 2, saying=["no job 2"], status=2)
    os.mkfifo(cli.folder / "pipe")
    cli.refuses("tuned", "report", "-o", "pipe", saying=["not a regular file"])
    cli.refuses("tuned", "report", "-o", "nowhere/r.html", saying=["nowhere/r.html"])
