const trend = document.getElementById("trend");
Bokeh.set_log_level("warn");
Bokeh.embed.embed_item(JSON.parse(trend.dataset.chart), trend).then(() => (trend.dataset.ready = ""));

document.addEventListener("run", ({ detail: { data: { source } } }) => {
  const [at] = source.inspected.indices;
  if (at !== undefined) location.href = `/runs/${source.data.run[at]}`;
});
