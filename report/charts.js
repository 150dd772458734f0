
// The three charts of a job.

const charts = new Map();

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function axis(title, type, more = {}) {
  const isPower = (value) => Math.abs(Math.log10(value) - Math.round(Math.log10(value))) < 1e-9;
  const scale = { type, title: { display: true, text: title }, ...more };
  if (type === "logarithmic") {
    scale.ticks = { callback: (value) => figure(value), maxRotation: 0 };
    scale.afterBuildTicks = (own) => {
      const powers = own.ticks.filter((tick) => isPower(tick.value));
      if (powers.length >= 2) own.ticks = powers;
    };
  }
  return scale;
}

function line(label, points, borderDash = []) {
  const faint = colour("faint");
  return { type: "line", label, data: points, borderDash, borderColor: faint, borderWidth: 1, pointRadius: 0, pointHitRadius: 0 };
}

function draw(id, datasets, x, y) {
  Object.assign(Chart.defaults, { color: colour("faint"), borderColor: colour("line") });
  const plugins = {
    legend: { labels: { boxHeight: 0, boxWidth: 20, filter: (item) => item.text }, onClick: null },
    tooltip: { displayColors: false, callbacks: { title: () => "", label: (item) => item.raw.tip } },
  };
  const options = { animation: false, maintainAspectRatio: false, plugins, scales: { x, y } };
  if (charts.has(id)) Object.assign(charts.get(id), { data: { datasets }, options }).update();
  else charts.set(id, new Chart(byId(id), { type: "scatter", data: { datasets }, options }));
}

function drawProgress(progress) {
  const data = progress.map(({ seconds, estimated_ms, trials }) => ({
    x: seconds,
    y: estimated_ms,
    tip: `${figure(estimated_ms, " ms")} after ${count(trials)} trials`,
  }));
  const accent = colour("accent");
  const series = { data, showLine: true, borderColor: accent, backgroundColor: accent, borderWidth: 2, pointRadius: data.length < 20 ? 3 : 0, pointHitRadius: 6 };
  const untuned = progress.filter((point) => point.untuned_ms > 0).map((point) => ({ x: point.seconds, y: point.untuned_ms }));
  const datasets = untuned.length ? [series, line("untuned", untuned, [5, 4])] : [series];
  draw("progress", datasets, axis("seconds", "linear", { min: 0 }), axis("ms", "linear", { grace: "10%" }));
}

function drawRoofline(tasks) {
  const timed = tasks.filter((task) => task.gflops > 0 && task.bytes > 0);
  const data = timed.map((task) => ({
    x: task.flops / task.bytes,
    y: task.gflops,
    r: 2 + 22 * Math.sqrt(task.share),
    tip: `${task.title}: ${figure(task.gflops, " GFLOP/s")}, ${figure(100 * task.share, "%")} of the time${task.limit ? `, limited by ${task.limit}` : ""}`,
  }));
  const datasets = [{ type: "bubble", data, backgroundColor: colour("accent") + "66", borderColor: colour("accent") }];
  const peak = Math.max(0, ...timed.map((task) => task.peak_gflops ?? 0));
  if (peak > 0) {
    const { cache_gbs, memory_gbs } = timed.find((task) => task.peak_gflops);
    const least = Math.min(peak / cache_gbs, ...data.map((point) => point.x)) / 2;
    const most = Math.max(peak / memory_gbs, ...data.map((point) => point.x)) * 2;
    const roof = (rate) => [least, peak / rate, most].map((x) => ({ x, y: Math.min(peak, rate * x) }));
    datasets.push(line("from cache", roof(cache_gbs)), line("from memory", roof(memory_gbs), [5, 4]));
  }
  const top = Math.max(1, peak, ...data.map((point) => point.y));
  draw("roofline", datasets, axis("FLOP per byte", "logarithmic"), axis("GFLOP/s", "logarithmic", { suggestedMax: 2 * top }));
}

function rowId({ key, sizes }) {
  return `${key} ${sizes}`;
}

function drawPredictions(predictions, tasks) {
  const titles = new Map(tasks.map((task) => [task.id, task.title]));
  const data = predictions.map(({ key, sizes, predicted_ms, measured_ms }) => ({
    x: predicted_ms,
    y: measured_ms,
    tip: `${titles.get(rowId({ key, sizes }))}: ${figure(predicted_ms, " ms")} predicted, ${figure(measured_ms, " ms")} measured`,
  }));
  const all = data.flatMap((point) => [point.x, point.y]);
  const ends = all.length ? [Math.min(...all), Math.max(...all)] : [];
  const dots = { data, backgroundColor: colour("accent") + "55", borderWidth: 0, pointRadius: 2 };
  draw("predictions", [dots, line("equal", ends.map((x) => ({ x, y: x })))], axis("predicted, ms", "logarithmic"), axis("measured, ms", "logarithmic"));
  const misses = data.map(({ x, y }) => Math.max(x / y, y / x) - 1).sort((a, b) => a - b);
  byId("accuracy").textContent = misses.length
    ? `An even sample of ${count(misses.length)} trials. Half of the predictions are within ${Math.round(100 * misses[misses.length >> 1])}%.`
    : "No trial has a prediction and a time yet.";
}
