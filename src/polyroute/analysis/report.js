const samples = JSON.parse(document.getElementById("data").textContent);
const PAGE = 10;
const filters = {};
let shown = PAGE;

// Stored text reaches the page through textContent only.
function add(parent, tag, className = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text;
  element.dir = "auto";
  return element;
}

function showQuestion(parent, sample) {
  const card = add(parent, "article", "question");
  card.lang = sample.language;
  add(card, "h3", "", [sample.model, sample.dataset, sample.language, sample.id, sample.outcome].join(" · "));
  add(card, "p", "text", sample.question);
  const decision = sample.choice ? ` · ${sample.router} chose ${sample.choice}, with confidence ${sample.confidence.toFixed(2)}` : "";
  add(card, "p", "quiet", `Gold: ${sample.gold}${decision}`);
  const replies = add(card, "div", "replies");
  for (const response of sample.responses) {
    const reply = add(replies, "div", response.correct ? "reply right" : "reply");
    const chosen = response.strategy === sample.choice ? " (chosen)" : "";
    add(reply, "strong", "", `${response.correct ? "✓" : "✗"} ${response.strategy}${chosen}: ${response.answer ?? "no answer"}`);
    add(reply, "div", "text", response.text);
  }
}

function render() {
  const matches = samples.filter((sample) => Object.entries(filters).every(([key, menu]) => !menu.value || sample[key] === menu.value));
  const list = document.getElementById("questions");
  list.replaceChildren();
  matches.slice(0, shown).forEach((sample) => showQuestion(list, sample));
  document.getElementById("count").textContent = `Showing ${Math.min(shown, matches.length)} of ${matches.length}`;
  document.getElementById("more").hidden = shown >= matches.length;
}

for (const key of ["model", "dataset", "language", "outcome"]) {
  const menu = (filters[key] = add(add(document.getElementById("filters"), "label", "", key), "select"));
  menu.name = key;
  menu.add(new Option("all", ""));
  [...new Set(samples.map((sample) => sample[key]))].sort().forEach((value) => menu.add(new Option(value, value)));
  menu.onchange = () => {
    shown = PAGE;
    render();
  };
}
document.getElementById("more").onclick = () => {
  shown += PAGE;
  render();
};
render();
