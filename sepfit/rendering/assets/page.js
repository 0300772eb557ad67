"use strict";

// Limits the size of the DOM for large catalogs. Other items are reached by searching.
const MAX_OPTION_COUNT = 200;
// The number of table rows that each click on "Show more" adds.
const ROW_COUNT_INCREMENT = 100;

const readEmbeddedJson = (element) => JSON.parse(element.querySelector("script").textContent);

// Plotly interprets some HTML tags in labels.
const escapeHtml = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

/** Return a predicate for whether a text contains every term of `query`, ignoring case. */
function makeMatcher(query) {
  const terms = query.toLowerCase().split(/\s+/);
  return (text) => terms.every((term) => text.toLowerCase().includes(term));
}

/** Return the Plotly traces of a serialized `Line`: the bounds of its band, if any, and the line. */
function buildTraces({ label, x, y, color, dash, band }) {
  const name = escapeHtml(label);
  const line = { x, y, name, legendgroup: name, mode: "lines", line: { color, dash } };
  if (!band) return [line];
  const lowerBound = { ...line, y: band[0], line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  const upperBound = { ...lowerBound, y: band[1], fill: "tonexty", fillcolor: `${color}2e` };
  return [lowerBound, upperBound, line];
}

/** Draw a serialized `Chart` in `container`. */
function drawChart(container, { xlabel, ylabel, lines, scale, percent }) {
  const buildAxis = (text) => ({ title: { text: escapeHtml(text), standoff: 12 }, gridcolor: "#eceff1", automargin: true });
  const layout = {
    xaxis: { ...buildAxis(xlabel), zeroline: false },
    yaxis: {
      ...buildAxis(ylabel),
      type: scale === "log" ? "log" : "linear",
      rangemode: scale === "from zero" ? "tozero" : "normal",
      tickformat: percent ? ".3~p" : "",
    },
    legend: { orientation: "h", yanchor: "bottom", y: 1.01, traceorder: "normal" },
    margin: { l: 50, r: 10, t: 10, b: 40 },
    font: { family: "system-ui, sans-serif", size: 13 },
    hovermode: "x unified",
    dragmode: false,
  };
  Plotly.react(container, lines.flatMap(buildTraces), layout, { responsive: true, displayModeBar: false });
}

/** Add item search and selection to the element of a `CurveViewer`. */
function setUpCurves(element) {
  const items = readEmbeddedJson(element);
  const [searchInput, itemSelect, captionOutput] = ["input", "select", "output"].map((tag) => element.querySelector(tag));
  const [demandFigure, objectiveFigure] = element.querySelectorAll("figure");

  function showItem(itemIndex) {
    const [x, cost] = [items.prices[itemIndex], items.cost[itemIndex]];
    const objectiveLabel = cost === null ? "Revenue" : "Profit";
    const charts = [
      [demandFigure, "Expected units", (units) => units],
      [objectiveFigure, objectiveLabel, (units, i) => units * (x[i] - (cost ?? 0))],
    ];
    for (const [figure, ylabel, convertUnits] of charts) {
      const [y, ...band] = [items.units, items.lower, items.upper].map((curves) => curves[itemIndex].map(convertUnits));
      const yRange = [Math.min(0, ...band.flat()), Math.max(...band.flat())];
      const buildVerticalLine = (label, price, color, dash) =>
        price === null ? [] : [{ label, x: [price, price], y: yRange, color, dash }];
      const lines = [
        { label: ylabel, x, y, band, color: "#0072b2" },
        ...buildVerticalLine("Current", items.price[itemIndex], "#6b6b6b", "dot"),
        ...buildVerticalLine("Recommended", items.recommended[itemIndex], "#d55e00", "dash"),
      ];
      drawChart(figure.querySelector(".plot"), { xlabel: "Price", ylabel, lines, scale: "from zero" });
    }
    objectiveFigure.querySelector("figcaption").textContent = `${objectiveLabel} of this item alone`;
    captionOutput.textContent = items.remarks[itemIndex];
  }

  function filterItems() {
    const matchesQuery = makeMatcher(searchInput.value);
    const matchingIndices = [...items.names.keys()].filter((k) => matchesQuery(items.names[k]));
    const options = matchingIndices.slice(0, MAX_OPTION_COUNT).map((k) => new Option(items.names[k], k));
    if (matchingIndices.length > MAX_OPTION_COUNT) {
      options.push(new Option(`Search to see the other ${matchingIndices.length - MAX_OPTION_COUNT}`));
      options.at(-1).disabled = true;
    }
    itemSelect.replaceChildren(...options);
    element.querySelector(".pair").style.visibility = matchingIndices.length ? "" : "hidden";
    if (matchingIndices.length) showItem(matchingIndices[0]);
    else captionOutput.textContent = "No item matches.";
  }

  searchInput.addEventListener("input", filterItems);
  itemSelect.addEventListener("change", () => showItem(Number(itemSelect.value)));
  filterItems();
}

/** Add search, sorting and pagination to the element of a table. */
function setUpTable(element) {
  const { rows, numeric: isNumeric } = readEmbeddedJson(element);
  const [searchInput, tableBody, rowCountOutput, showMoreButton] = ["input", "tbody", "output", ".more"].map(
    (selector) => element.querySelector(selector),
  );
  const headings = [...element.querySelectorAll("th")];
  let maxRowCount = tableBody.rows.length;

  function renderRows() {
    const matchesQuery = makeMatcher(searchInput.value);
    const matchingRows = rows.filter((row) => matchesQuery(row.join(" ")));
    tableBody.replaceChildren();
    for (const row of matchingRows.slice(0, maxRowCount)) {
      const rowElement = tableBody.insertRow();
      row.forEach((text, k) => {
        Object.assign(rowElement.insertCell(), { textContent: text, className: isNumeric[k] ? "number" : "" });
      });
    }
    rowCountOutput.textContent = `${tableBody.rows.length} of ${matchingRows.length.toLocaleString("en")} rows.`;
    showMoreButton.hidden = matchingRows.length <= maxRowCount;
  }

  function sortRows(heading, k) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const collator = new Intl.Collator("en", { numeric: true });
    const parseNumber = (text) => parseFloat(text.replace(/,/g, ""));
    // NaN sorts last in both directions.
    const compareNumbers = (a, b) => isNaN(a) - isNaN(b) || sign * (a - b) || 0;
    rows.sort((a, b) =>
      isNumeric[k] ? compareNumbers(parseNumber(a[k]), parseNumber(b[k])) : sign * collator.compare(a[k], b[k]),
    );
    for (const headerCell of headings) headerCell.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    renderRows();
  }

  headings.forEach((heading, k) => heading.addEventListener("click", () => sortRows(heading, k)));
  searchInput.addEventListener("input", renderRows);
  showMoreButton.addEventListener("click", () => {
    maxRowCount += ROW_COUNT_INCREMENT;
    renderRows();
  });
  renderRows();
}

document.querySelectorAll(".chart").forEach((chart) => drawChart(chart.querySelector(".plot"), readEmbeddedJson(chart)));
document.querySelectorAll(".curves").forEach(setUpCurves);
document.querySelectorAll(".long").forEach(setUpTable);
