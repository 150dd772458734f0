
// The tables, and where their data comes from: the file itself, or a daemon.

const REFRESH_MS = 2000;
const given = JSON.parse(byId("data").textContent);
const view = { jobs: [], shown: null, report: null, version: null, openTasks: new Set() };

// The one that the address names, or else the newest.
function chosenJob() {
  return view.jobs.find((job) => `#job-${job.id}` === location.hash) ?? view.jobs.at(-1);
}

function showJobs() {
  const columns = [
    ["model", "", (job) => button(`${job.id}  ${job.model}`, () => (location.hash = `job-${job.id}`))],
    ["target", "minor", (job) => job.target],
    ["threads", "number minor", (job) => job.threads || null],
    ["device", "minor wraps", (job) => job.device || null],
    ["state", "", (job) => job.state],
    ["trials", "number", (job) => `${count(job.trials_done)} / ${count(job.trials_wanted)}`],
    ["untuned ms", "number minor", (job) => figure(job.untuned_ms)],
    ["ms", "number", (job) => figure(job.estimated_ms)],
  ];
  const hint = given.live ? "`tuned submit MODEL` gives this daemon one." : "`tuned MODEL` makes one.";
  fillTable(byId("jobs"), columns, view.jobs, `There are no jobs yet. ${hint}`, (job, row) => {
    row.className = job === chosenJob() ? "chosen" : "";
    return [row];
  });
}

function showRunners(runners) {
  const columns = [
    ["name", "", (runner) => runner.name],
    ["device", "wraps", (runner) => runner.device],
    ["processor", "minor wraps", (runner) => runner.processor],
    ["cores", "number minor", (runner) => runner.cores],
    ["state", "", (runner) => [runner.state, runner.problem].filter(Boolean).join(": ")],
    ["job", "number minor", (runner) => runner.job],
    ["trials", "number", (runner) => count(runner.trials)],
  ];
  fillTable(byId("runners"), columns, runners, "No runner has joined.");
}

// The costliest first. An open task has a row for each set of sizes.
function rankTasks(tasks) {
  const timeOf = (task) => task.calls * (task.latency_ms ?? 0);
  const total = tasks.reduce((sum, task) => sum + timeOf(task), 0);
  const ranked = tasks.map((task) => ({
    ...task,
    id: rowId(task),
    title: `${task.number}  ${task.name}${task.sizes && ` at ${task.sizes}`}`,
    share: total > 0 ? timeOf(task) / total : 0,
    gflops: task.latency_ms > 0 ? task.flops / task.latency_ms / 1e6 : 0,
  }));
  return ranked.sort((a, b) => b.share - a.share);
}

function showTasks(tasks) {
  const toggle = ({ id }) => {
    if (!view.openTasks.delete(id)) view.openTasks.add(id);
    showTasks(rankTasks(view.report.tasks));
  };
  const opener = (task) => {
    const made = button(task.title, () => toggle(task));
    made.setAttribute("aria-expanded", view.openTasks.has(task.id));
    return made;
  };
  const columns = [
    ["task", "task", (task) => element("div", "", opener(task), brief(task.shapes), brief(task.nodes))],
    ["share", "number", (task) => (task.share ? shareBar(task.share, tasks[0].share) : null)],
    ["calls", "number minor", (task) => (task.sizes ? figure(task.calls) : task.calls)],
    ["untuned ms", "number minor", (task) => figure(task.untuned_ms)],
    ["ms a call", "number", (task) => figure(task.latency_ms)],
    ["speed-up", "number minor", (task) => speedUp(task.untuned_ms, task.latency_ms)],
    ["GFLOP/s", "number minor", (task) => figure(task.gflops)],
    ["limit", "", (task) => task.limit],
    ["trials", "number minor", (task) => count(task.trials)],
  ];
  fillTable(byId("tasks"), columns, tasks, "This model has nothing to tune.", (task, row) => {
    const notes = [task.shapes && `Shapes: ${task.shapes}`, task.nodes && `Nodes: ${task.nodes}`].filter(Boolean);
    const texts = [task.loops ?? "It has no timed schedule yet.", task.text];
    const cell = element("td", "", ...notes.map((note) => element("p", "note", note)));
    cell.append(...texts.map((text) => element("pre", "", text)));
    cell.colSpan = columns.length;
    return [row, Object.assign(element("tr", "loops", cell), { hidden: !view.openTasks.has(task.id) })];
  });
}

function showFigures(job, report) {
  const figures = [
    ["untuned", job.untuned_ms > 0 ? figure(job.untuned_ms, " ms") : "not known"],
    ["tuned", figure(job.estimated_ms, " ms")],
    ["speed-up", speedUp(job.untuned_ms, job.estimated_ms)],
    ["tuning time", duration(job.seconds)],
    ["trials", count(job.trials_done)],
    ["failed", count(report.failures.reduce((sum, failure) => sum + failure.count, 0))],
  ];
  const pair = ([title, value]) => element("div", "", element("dt", "", title), element("dd", "", value));
  byId("figures").replaceChildren(...figures.map(pair));
}

function showSetting(job) {
  const threads = job.threads && `${job.threads} thread${job.threads > 1 ? "s" : ""}`;
  const activity = job.activity_seconds >= 1 && `${job.activity} for ${duration(job.activity_seconds)}`;
  const parts = [job.target, job.precision, threads, job.device, job.message, activity];
  byId("setting").textContent = parts.filter(Boolean).join(" · ");
}

function showJob(job, report) {
  const tasks = rankTasks(report.tasks);
  if (view.shown !== job.id) view.openTasks = new Set();
  Object.assign(view, { shown: job.id, report });
  byId("job").hidden = false;
  byId("model").textContent = job.model;
  document.title = `${job.model} – tuned`;
  showSetting(job);
  showFigures(job, report);
  drawProgress(report.progress);
  drawRoofline(tasks);
  drawPredictions(report.predictions, tasks);
  showTasks(tasks);
  const columns = [
    ["cause", "", (failure) => failure.status],
    ["trials", "number", (failure) => count(failure.count)],
    ["runner", "wraps", (failure) => failure.runner],
    ["for example", "wraps", (failure) => failure.example],
  ];
  fillTable(byId("failures"), columns, report.failures, "No trial failed.");
}

function showFile() {
  view.jobs = given.jobs;
  showJobs();
  if (chosenJob()) showJob(chosenJob(), chosenJob().report);
}

function say(text, isFault) {
  Object.assign(byId("status"), { textContent: text, className: isFault ? "fault" : "" });
}

// The paths are relative, so that the page also works behind a proxy's prefix.
async function ask(path) {
  const token = sessionStorage.getItem("token");
  const reply = await fetch(`v1/${path}`, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (reply.status === 401) {
    sessionStorage.removeItem("token");
    given.needs_token = true;
  }
  if (!reply.ok) throw new Error((await reply.json()).error);
  return reply.json();
}

async function refresh() {
  byId("login").hidden = !given.needs_token || sessionStorage.getItem("token") !== null;
  if (!byId("login").hidden) return;
  try {
    view.jobs = (await ask("jobs")).jobs;
    showJobs();
    showRunners((await ask("runners")).runners);
    const job = chosenJob();
    const version = job && [job.id, job.state, job.trials_done, job.estimated_ms, job.untuned_ms].join();
    if (job && version !== view.version) {
      const report = await ask(`jobs/${job.id}/report`);
      if (job.id === chosenJob().id) showJob(job, report);
      view.version = version;
    }
    if (job && job.id === view.shown) showSetting(job);
    say(`live, as of ${new Date().toLocaleTimeString()}`, false);
  } catch (error) {
    say(error instanceof TypeError ? "the daemon does not answer; trying again" : error.message, true);
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  const token = byId("token").value.trim();
  if (/^[!-~]+$/.test(token)) sessionStorage.setItem("token", token);
  else say("a token is one word of ASCII characters", true);
  refresh();
};
onhashchange = given.live ? refresh : showFile;
(given.live ? keepRefreshing : showFile)();
