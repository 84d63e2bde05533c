// On the plot, x is the column and y is minus the row.
const stage = document.getElementById("map");
const { chart, shape: [height, width], focus, pixel } = JSON.parse(document.getElementById("map-data").textContent);
// Pixels of the image for each of the screen.
const CLOSEST = 1 / 16, FOCUSED = 1 / 2;
const THINNEST = 120;

Bokeh.set_log_level("warn");
Bokeh.embed.embed_item(chart, stage).then(() => {
  const named = (name) => Bokeh.documents[0].get_model_by_name(name);
  const { x_range, y_range } = named("map");
  const scale = () => (x_range.end - x_range.start) / stage.clientWidth;
  const fitting = () => 1.04 * Math.max(width / stage.clientWidth, height / stage.clientHeight);

  function show(x, y, size) {
    size = Math.max(size, CLOSEST) / 2;
    x_range.setv({ start: x - size * stage.clientWidth, end: x + size * stage.clientWidth });
    y_range.setv({ start: y - size * stage.clientHeight, end: y + size * stage.clientHeight });
  }
  const zoom = (factor) => show((x_range.start + x_range.end) / 2, (y_range.start + y_range.end) / 2, factor * scale());
  const showWhole = () => show(width / 2, -height / 2, fitting());

  function showLayers() {
    for (const input of document.querySelectorAll("[data-layer]")) {
      const alpha = input.name === "classes" ? Number(document.getElementById("opacity").value) : 1;
      named(`layer ${input.dataset.layer}`).setv({ visible: input.checked, alpha });
    }
  }

  let latest;
  async function pick(row, column) {
    named("pin").data_source.data = { x: [column + 0.5], y: [-row - 0.5] };
    const asked = (latest = fetch(`${pixel}&row=${row}&column=${column}&reach=${Math.ceil(6 * scale())}`));
    const answer = await (await asked).json();
    if (asked === latest) document.getElementById("picked").replaceChildren(...describe(answer));
  }

  document.getElementById("closer").addEventListener("click", () => zoom(1 / 2));
  document.getElementById("farther").addEventListener("click", () => zoom(2));
  document.getElementById("whole").addEventListener("click", showWhole);
  document.getElementById("layers").addEventListener("input", showLayers);
  document.addEventListener("pick", ({ detail: { event } }) => pick(Math.floor(-event.y), Math.floor(event.x)));
  if (focus) {
    show(focus[1], -focus[0], Math.min(FOCUSED, fitting()));
    pick(...focus);
  } else {
    // A long survey line would be a hair if it were shown whole, so it opens at its start.
    const size = Math.min(fitting(), Math.min(width, height) / THINNEST);
    show(Math.min(width, 0.96 * size * stage.clientWidth) / 2, -Math.min(height, 0.96 * size * stage.clientHeight) / 2, size);
  }
  showLayers();
  stage.dataset.ready = "";
});

// Names only ever become text nodes.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function describe({ detail, row, column, world, layers }) {
  if (!layers) return [String(detail)];
  if (!layers.length) return ["That is outside the image."];
  const place = world ? ` · x ${+world[0].toPrecision(9)}, y ${+world[1].toPrecision(9)}` : "";
  const lines = layers.map((layer) => {
    const isExpert = layer.role === "expert";
    const swatch = element("span", { className: "swatch", style: `background:${layer.colour ?? "none"}` });
    return element(
      "tr", {},
      element("td", { className: "soft" }, `${isExpert ? "Expert" : "Model"}: ${layer.name}`),
      element("td", {}, swatch, layer.class ?? (isExpert ? "not labelled" : "unclassified")),
      element("td", { className: "soft" }, layer.grade ?? ""),
    );
  });
  return [element("b", {}, `Row ${row}, column ${column}`), place, element("table", {}, ...lines)];
}
