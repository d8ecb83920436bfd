// Text from the model or the user reaches the page only through textContent and Option.
const INITIAL_ROW_COUNT = 25;
const COHORT_LINES = {
  discovery: { color: "#222222" },
  validation: { color: "#888888", dash: "dash" },
};
const PLOT_CONFIG = { displayModeBar: false, responsive: true };

const getElement = (name) => document.getElementById(`explorer-${name}`);
const getValue = (name) => getElement(name).value;
const getPair = () => getValue("pair").split("/");
const pluck = (rows, name) => rows.map((row) => row[name]);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const formatCount = (count) => count.toLocaleString("en");

async function decompress(name) {
  const bytes = Uint8Array.from(atob(getElement(name).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).text();
}

function decodeRows(table) {
  const columns = Object.entries(table);
  return columns[0][1].codes.map((_, index) =>
    Object.fromEntries(columns.map(([name, { values, codes }]) => [name, values[codes[index]]])),
  );
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function addOptions(name, values) {
  for (const value of values) getElement(name).add(new Option(value, value));
}

/** Keep the rows of the chosen layer that match the selects `names`. An empty select keeps all. */
function selectRows(rows, ...names) {
  const layer = Number(getValue("layer"));
  const filters = names.map((name) => [name, getValue(name)]).filter(([, value]) => value);
  return rows.filter(
    (row) => row.layer === layer && filters.every(([name, value]) => row[name] === value),
  );
}

function selectClusters(a, b) {
  return clusters.filter((c) => [a, b].includes(c.favoured) && [a, b].includes(c.other));
}

function buildLayout(xaxis, yaxis, options) {
  const axis = { fixedrange: true, showgrid: false, automargin: true };
  return {
    margin: { t: 30, r: 20, b: 40, l: 50 },
    font: { family: "system-ui, sans-serif", size: 13 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...options,
  };
}

function drawContrast() {
  const [a, b] = getPair();
  const rows = maps.filter((row) => [a, b].includes(row.a) && [a, b].includes(row.b));
  const traces = [...Map.groupBy(rows, (row) => row.cohort)].flatMap(([cohort, points]) => {
    const x = pluck(points, "layer");
    const offset = (factor) =>
      points.map(({ a: first, mean, half_width }) =>
        mean === null ? null : (first === a ? mean : -mean) + factor * half_width,
      );
    const edge = { x, mode: "lines", line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
    return [
      { ...edge, y: offset(-1) },
      { ...edge, y: offset(1), fill: "tonexty", fillcolor: "rgba(0, 0, 0, 0.08)" },
      { x, y: offset(0), name: cohort, mode: "lines+markers", line: COHORT_LINES[cohort] },
    ];
  });
  const layer = Number(getValue("layer"));
  const span = { yref: "paper", y0: 0, y1: 1, layer: "below" };
  const shapes = selectClusters(a, b).map(({ favoured, start, end }) => ({
    ...span, x0: start - 0.5, x1: end + 0.5, line: { width: 0 }, opacity: 0.2,
    fillcolor: data.colours[favoured],
  }));
  shapes.push({ ...span, type: "line", x0: layer, x1: layer, line: { color: "#005a8e", width: 3 } });
  const ticks = layers.filter((_, index) => index % Math.ceil(layers.length / 20) === 0);
  const layout = buildLayout(
    { title: { text: "Lesioned layer" }, tickvals: ticks, zeroline: false, range: [layers[0] - 0.6, layers.at(-1) + 0.6] },
    { title: { text: "Difference (points)" }, hoverformat: ".1f", zerolinecolor: "#aaaaaa" },
    { shapes, hovermode: "x", hoverdistance: -1, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" } },
  );
  return Plotly.react(getElement("contrast"), traces, layout, PLOT_CONFIG);
}

function drawShares() {
  const rows = selectRows(counts, "cohort", "dose");
  const total = sum(pluck(rows, "Total"));
  const shares = kinds.map((kind) => (100 * sum(pluck(rows, kind))) / total);
  const bars = {
    type: "bar", orientation: "h", y: kinds, x: shares, hoverinfo: "none", cliponaxis: false,
    texttemplate: "%{x:.1f}", textposition: "outside",
    marker: { color: kinds.map((kind) => data.colours[kind]) },
  };
  const layout = buildLayout(
    { title: { text: `Responses at layer ${getValue("layer")} (%)` }, rangemode: "tozero" },
    { autorange: "reversed" },
    { hovermode: "y" },
  );
  return Plotly.react(getElement("shares"), [bars], layout, PLOT_CONFIG);
}

function createResponseRow({ target, pieces, unsplit_index, category, reason }, trialCount) {
  const tokens = pieces.map((piece, index) =>
    createElement("span", { className: index === unsplit_index ? "token unsplit" : "token" }, piece),
  );
  const cells = [[target], tokens, [category], [reason ?? ""], [formatCount(trialCount)]];
  return createElement("tr", {}, ...cells.map((children) => createElement("td", {}, ...children)));
}

/** Say whether `rows` are all of their layer's responses of `shownKinds`, or a sample. */
function describeRows(rows, shownKinds) {
  const isShown = (row) => shownKinds.includes(row.kind);
  const keptCount = sum(pluck(selectRows(responses).filter(isShown), "trials"));
  const totalCount = sum(shownKinds.flatMap((kind) => pluck(selectRows(counts), kind)));
  const trials = `${formatCount(sum(pluck(rows, "trials")))} matching trials at layer ${getValue("layer")}`;
  if (keptCount === totalCount) return `All ${trials}.`;
  return (
    `A sample: ${trials}. The page holds ${formatCount(keptCount)} of this layer's ` +
    `${formatCount(totalCount)} responses of these categories, drawn at random within each category.`
  );
}

function listResponses(maxRowCount = INITIAL_ROW_COUNT) {
  if (!responses) return;
  const shownKinds = { pair: getPair(), "": kinds }[getValue("kind")] ?? [getValue("kind")];
  const rows = selectRows(responses, "cohort", "dose", "target").filter((row) =>
    shownKinds.includes(row.kind),
  );
  const groups = Map.groupBy(rows, (row) => JSON.stringify([row.target, row.pieces, row.reason]));
  const ranked = [...groups.values()]
    .map((group) => [group[0], sum(pluck(group, "trials"))])
    .sort((first, second) => second[1] - first[1]);
  const tableRows = ranked.slice(0, maxRowCount).map((entry) => createResponseRow(...entry));
  getElement("table").tBodies[0].replaceChildren(...tableRows);
  getElement("more").hidden = ranked.length <= maxRowCount;
  getElement("more").textContent = `Show all ${formatCount(ranked.length)} rows`;
  getElement("status").textContent = describeRows(rows, shownKinds);
}

function render() {
  listResponses();
  return Promise.all([drawContrast(), drawShares()]);
}

function choose(name, value) {
  getElement(name).value = value;
  render();
}

/** Open a cluster's link, #explorer/favoured/other/layer, with no filter. */
function followLink(hash) {
  const [anchor, a, b, layer] = hash.split("/");
  const pairs = pluck([...getElement("pair").options], "value");
  const pair = pairs.find((value) => [`${a}/${b}`, `${b}/${a}`].includes(value));
  if (anchor !== "#explorer" || !pair || !layers.includes(Number(layer))) return;
  for (const select of selects) select.selectedIndex = 0;
  getElement("pair").value = pair;
  choose("layer", layer);
  document.getElementById("explorer").scrollIntoView();
}

document.head.append(createElement("script", {}, await decompress("plotly")));
const data = JSON.parse(await decompress("data"));
const [maps, clusters, counts] = [data.maps, data.clusters, data.counts].map(decodeRows);
const responses = data.responses && decodeRows(data.responses);
const kinds = Object.keys(data.colours);
const layers = data.counts.layer.values.toSorted((first, second) => first - second);
const selects = document.querySelectorAll("select[id^=explorer-]");

addOptions("layer", layers);
for (const name of ["cohort", "dose"]) addOptions(name, data.counts[name].values);
getElement("layer").value = selectClusters(...getPair())[0]?.peak ?? layers[0];
await render();
for (const select of selects) select.addEventListener("change", render);
getElement("contrast").on("plotly_click", ({ points }) => choose("layer", points[0].x));
if (responses) {
  addOptions("target", data.responses.target.values.toSorted());
  getElement("shares").on("plotly_click", ({ points }) => choose("kind", points[0].y));
  getElement("more").addEventListener("click", () => listResponses(Infinity));
}
// A click, unlike hashchange, also fires when the link's hash is already the page's.
document.addEventListener("click", ({ target }) => followLink(target.closest("a")?.hash ?? ""));
followLink(location.hash);
