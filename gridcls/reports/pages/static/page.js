// Draws the figures that the page holds as JSON, and shortens and filters its tables.
"use strict";

const PRINT_WIDTH = 700;
const touch = matchMedia("(pointer: coarse)").matches;
const config = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  doubleClick: "autosize",
  // Named one by one, since Plotly's own set has a button that uploads the figure.
  modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "resetScale2d", "toImage"]],
  ...(touch && { displayModeBar: true }),
};

const visiblePlots = () => [...document.querySelectorAll(".plot")].filter((plot) => plot.offsetWidth);

// A hidden figure has no width, so each is drawn when its page is first shown.
function draw() {
  for (const plot of visiblePlots()) {
    if (plot.data) {
      Plotly.Plots.resize(plot);
      continue;
    }
    const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
    // A finger must scroll the page, until its owner picks the zoom.
    Plotly.newPlot(plot, data, { ...layout, dragmode: touch ? false : "zoom" }, config);
    plot.on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(point.customdata));
  }
}

function shorten(table) {
  const rows = [...table.querySelectorAll("tbody tr")];
  const [search, more] = [table.querySelector("input"), table.querySelector("button")];
  let most = Number(table.dataset.first);
  const show = () => {
    const words = (search?.value ?? "").toLowerCase().split(/\s+/);
    let found = 0;
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
      row.hidden = !words.every((word) => text.includes(word)) || ++found > most;
    }
    more.hidden = found <= most;
    more.textContent = `${(found - most).toLocaleString("en")} more`;
  };
  search?.addEventListener("input", show);
  more.addEventListener("click", () => ((most = Infinity), show()));
  show();
}

// Plotly does not follow the width of the paper by itself.
function fit(share) {
  for (const plot of visiblePlots()) {
    const part = plot.classList.contains("example") ? 0.31 : 1;
    Plotly.relayout(plot, { width: share && share * part, autosize: !share });
  }
}

document.querySelectorAll(".rows").forEach(shorten);
addEventListener("hashchange", draw);
addEventListener("beforeprint", () => fit(PRINT_WIDTH));
addEventListener("afterprint", () => fit(null));
draw();
