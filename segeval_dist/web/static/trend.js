const trend = document.getElementById("trend");
// It would warn that the figure starts empty.
Bokeh.set_log_level("error");
const { chart, data } = JSON.parse(document.getElementById("trend-data").textContent);
Bokeh.embed.embed_item(chart, trend).then(() => {
  for (const [name, columns] of Object.entries(data)) Bokeh.documents[0].get_model_by_name(name).data = columns;
  trend.dataset.ready = "";
});

document.addEventListener("run", ({ detail: { data: { source } } }) => {
  const [at] = source.inspected.indices;
  if (at !== undefined) location.href = `/runs/${source.data.run[at]}`;
});
