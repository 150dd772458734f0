
// Elements and numbers. Whatever comes from the data becomes a text node, and never markup.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(label, act) {
  return Object.assign(element("button", "", label), { onclick: act });
}

function byId(id) {
  return document.getElementById(id);
}

// Three significant digits, with no exponent.
function figure(value, unit = "") {
  return value > 0 ? value.toLocaleString("en", { maximumSignificantDigits: 3 }) + unit : "–";
}

function speedUp(untunedMs, tunedMs) {
  return untunedMs > 0 && tunedMs > 0 ? `${(untunedMs / tunedMs).toFixed(2)}x` : "–";
}

// One line, which ends where its cell does.
function brief(text) {
  return text ? element("div", "brief", text) : "";
}

function count(value) {
  return value.toLocaleString("en");
}

function duration(seconds) {
  if (seconds < 100) return figure(seconds, " s");
  return seconds < 6000 ? figure(seconds / 60, " min") : figure(seconds / 3600, " h");
}

function shareBar(share, longest) {
  const bar = element("span", "");
  bar.style.width = `${(100 * share) / longest}%`;
  return element("span", "", `${(100 * share).toFixed(1)}%`, element("span", "share", bar));
}

// A column is [title, class, cell of an item]. `rowsOf` may change an item's row, or add others after it.
function fillTable(section, columns, items, whenEmpty, rowsOf = (item, row) => [row]) {
  const head = element("tr", "", ...columns.map(([title, kind]) => element("th", kind, title)));
  const rows = items.flatMap((item) =>
    rowsOf(item, element("tr", "", ...columns.map(([, kind, cell]) => element("td", kind, cell(item) ?? "–")))),
  );
  const content = items.length ? element("table", "", head, ...rows) : element("p", "note", whenEmpty);
  const place = section.querySelector(".rows");
  section.hidden = false;
  // An unchanged table stays, and so do the focus and the selection in it.
  if (!place.firstChild?.isEqualNode(content)) place.replaceChildren(content);
}
