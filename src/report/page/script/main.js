// Puts the page together.

// Shows the flame graph and the hot functions of one lane's thread, or with -1 of all.
function chooseThread(index) {
  const all = { flame: data.flame, functions: data.sections.find(({ id }) => id === "functions") };
  const { flame, functions } = data.threads[index] ?? all;
  showFlame(flame);
  find("#functions")?.replaceWith(tableSection(functions));
  for (const scope of document.querySelectorAll(".scope")) {
    const isOfThread = scope.closest("#flame, #functions");
    scope.textContent = index < 0 ? "" : isOfThread ? threadName(data.timeline.lanes[index]) : "all threads";
  }
}

document.title = `${data.title} · etm2parquet`;
find("h1").textContent = data.title;
find("#summary").textContent = data.summary.join("\n");
if (data.warning) {
  find("#warning").append(data.warning, " ", element("a", { href: "#gaps" }, "What would mend it"));
  find("#warning").hidden = false;
}
find("#panes").before(...data.sections.map(tableSection));
showTimeline(data.timeline);
showCode();
showFlame(data.flame);
for (const section of document.querySelectorAll("section")) {
  find("nav").append(element("a", { href: `#${section.id}` }, section.querySelector("h2").textContent));
}
find("#whole").onchange = showNames;
const threads = find("#thread");
threads.append(...data.threads.map((_, index) => element("option", {}, threadName(data.timeline.lanes[index]))));
threads.hidden = !data.threads.length;
threads.onchange = () => chooseThread(threads.selectedIndex - 1);
