const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const samples = JSON.parse(byId("data").textContent);
const totals = JSON.parse(byId("totals").textContent);
const resultSets = all(".verdict").map((card) => ({ ...card.dataset }));
const menus = Object.fromEntries(all("select").map((menu) => [menu.name, menu]));
const isNarrow = matchMedia("(max-width: 860px)").matches;
const PAGE = isNarrow ? 3 : 10;
const NO_ROUTER = "none";
let matches = [];
let shownSearch = null;

// Stored text reaches the page through textContent only.
function add(parent, tag, className = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text;
  return element;
}

// A text whose every line runs in the direction of its own script.
function addText(parent, tag, className, text) {
  const element = add(parent, tag, className, text);
  element.dir = "auto";
  return element;
}

// Fills a menu with [value, label] pairs, and keeps what was wanted if it is still on offer.
function offer(name, first, options, wanted) {
  const labels = new Map([...first, ...options.sort((a, b) => a[1].localeCompare(b[1]))]);
  menus[name].replaceChildren(...[...labels].map(([value, label]) => new Option(label, value)));
  menus[name].value = labels.has(wanted[name]) ? wanted[name] : "";
}

const labelOf = (model) => resultSets.find((set) => set.model === model).label;
const twice = (value) => [value, value];
const fits = (value, wanted) => !value || !wanted || value === wanted;
const isPicked = (item) => fits(item.model, menus.model.value) && fits(item.dataset, menus.dataset.value);

// A model's samples include those of the routers that join it with others.
const isSampled = (item) => isPicked(item) || item.model.split("+").some((model) => isPicked({ ...item, model }));

function showResults() {
  const picked = resultSets.filter(isPicked);
  for (const element of all("[data-model]")) {
    const { model, dataset } = element.dataset;
    // What is about one model also shows for the routers that join it with others.
    const isAbout = (set) => fits(set.model, model) || (!element.matches(".verdict") && set.model.split("+").includes(model));
    element.hidden = !picked.some((set) => isAbout(set) && fits(set.dataset, dataset));
  }
  // A verdict that is picked alone needs no click to be read.
  for (const card of all(".minor > details")) card.open = picked.length === 1;
  const noneShown = (elements) => elements.length > 0 && elements.every((element) => element.hidden);
  for (const grid of all(".grid:not([data-model])")) grid.hidden = noneShown(all("tbody tr", grid));
  for (const table of all(".table")) table.hidden = noneShown(all(".grid", table));
  for (const section of all(".results")) {
    section.hidden = noneShown(all(".table, figure, .note", section));
    document.querySelector(`nav a[href="#${section.id}"]`).hidden = section.hidden;
  }
}

// A sample with the decision and the outcome that the router menu asks for; null if that router never saw it.
function asRouted(sample) {
  const router = menus.router.value;
  const decision = sample.decisions.find((each) => (router ? each.router === router : each.featured));
  if (router && router !== NO_ROUTER && !decision) return null;
  return { ...sample, decision, outcome: decision ? decision.outcome : sample.outcome_of_all };
}

function showReply(parent, response, decision) {
  const name = decision ? decision.routes[response.strategy] : response.strategy;
  if (!name) return;
  const [className, mark] = { true: ["right", "✓ "], false: ["wrong", "✗ "], null: ["", ""] }[response.correct];
  const isUnasked = decision && !decision.asked.includes(name);
  const part = name === decision?.choice ? " (chosen)" : isUnasked ? " (not asked)" : "";
  const reply = add(parent, "div", `reply ${className}${isUnasked ? " unasked" : ""}${name === decision?.choice ? " chosen" : ""}`);
  const heading = add(reply, "strong", "", `${mark}${name}${part}: `);
  addText(heading, "span", "", response.answer ?? "no answer");
  addText(reply, "div", "text", response.text).tabIndex = 0;
}

function showQuestion(sample) {
  const { decision } = sample;
  const card = add(byId("questions"), "article", "question");
  card.tabIndex = -1;
  const title = [labelOf(sample.model), sample.dataset, sample.language, sample.language_name, sample.id, sample.outcome];
  add(card, "h3", "", title.join(" · "));
  addText(card, "p", "text", sample.question).lang = sample.language;
  const facts = add(card, "p", "quiet", sample.gold ? "Gold: " : "No gold answer");
  addText(facts, "span", "", sample.gold);
  const confidence = decision?.confidence == null ? "" : `, with confidence ${decision.confidence.toFixed(2)}`;
  if (decision) facts.append(` · ${decision.router} chose ${decision.choice ?? "one of those asked (train again to see which)"}${confidence}`);
  const replies = add(card, "div", "replies");
  if (decision?.choice === "student") {
    const own = { strategy: "student", answer: decision.answer ?? "its label", correct: null, text: "The local student gives a label, and writes no text." };
    showReply(replies, own, { ...decision, routes: { student: "student" } });
  }
  sample.responses.forEach((response) => showReply(replies, response, decision));
  return card;
}

// A question counts once for each model, or set of models, that it is shown for.
function sampleSize() {
  const isCounted = (item) => isSampled(item) && fits(item.language, menus.language.value);
  const total = totals.filter(isCounted).reduce((sum, { count }) => sum + count, 0);
  return `The sample has ${samples.filter(isCounted).length.toLocaleString("en")} of ${total.toLocaleString("en")} questions in all.`;
}

// Returns the cards that it added.
function showNextPage() {
  const start = byId("questions").children.length;
  const cards = matches.slice(start, start + PAGE).map(showQuestion);
  const shown = start + cards.length;
  const found = matches.length ? `Showing ${shown} of ${matches.length.toLocaleString("en")} that match.` : "No question in the sample matches.";
  byId("count").textContent = `${found} ${sampleSize()}`;
  byId("more").hidden = shown >= matches.length;
  return cards;
}

function showSamples(wanted) {
  const picked = samples.filter(isSampled);
  const routers = picked.flatMap((sample) => sample.decisions.map((decision) => twice(decision.router)));
  offer("language", [["", "all"]], picked.map((each) => [each.language, `${each.language_name} (${each.language})`]), wanted);
  offer("router", [["", "the verdict's"], [NO_ROUTER, "none: every route"]], routers, wanted);
  const routed = picked.map(asRouted).filter((sample) => sample && fits(sample.language, menus.language.value));
  // "routes differ, router wrong" also counts as "routes differ".
  const outcomes = routed.flatMap(({ outcome }) => [twice(outcome), twice(outcome.split(",")[0])]);
  offer("outcome", [["", "all"]], outcomes, wanted);
  matches = routed.filter((sample) => sample.outcome.startsWith(menus.outcome.value));
  byId("questions").replaceChildren();
  showNextPage();
}

function show(wanted) {
  offer("model", [["", "all"]], resultSets.map((set) => [set.model, set.label]), wanted);
  const ofModel = resultSets.filter((set) => fits(set.model, menus.model.value));
  offer("dataset", [["", "all"]], ofModel.map((set) => twice(set.dataset)), wanted);
  showResults();
  showSamples(wanted);
}

// Marks a box that has more to the right, since a phone shows no scroll bar.
function markScrolling(box) {
  box.parentElement.classList.toggle("has-more", box.scrollWidth - box.clientWidth - box.scrollLeft > 1);
}

// Call it before the page moves: the browser keeps the present place for Back.
function changeAddress(change, method) {
  const address = new URL(location.href);
  change(address);
  // A sandboxed frame, such as MLflow's artifact view, has no address to change.
  if (address.protocol !== "blob:" && address.protocol !== "about:" && address.href !== location.href) history[method](null, "", address);
}

for (const menu of Object.values(menus)) {
  menu.onchange = () => {
    const top = menu.getBoundingClientRect().top;
    const place = all("section:not([hidden])").findLast((section) => section.getBoundingClientRect().top < innerHeight / 2);
    const chosen = () => Object.values(menus).map(({ name, value }) => [name, value]);
    const setFilters = (address) => (address.search = new URLSearchParams(chosen().filter(([, value]) => value)));
    changeAddress(setFilters, "pushState");
    show(Object.fromEntries(chosen()));
    // Other menus may have lost their values.
    changeAddress(setFilters, "replaceState");
    shownSearch = location.search;
    if (menu.form.id === "picker" && place && place.id !== "verdict") (place.hidden ? byId("verdict") : place).scrollIntoView();
    else scrollBy(0, menu.getBoundingClientRect().top - top);
  };
}
// MLflow's artifact view gives the page another base address, so a plain anchor would leave it.
for (const link of all("a[href^='#']")) {
  link.onclick = (event) => {
    event.preventDefault();
    const target = byId(link.getAttribute("href").slice(1));
    changeAddress((address) => (address.hash = target.id), "pushState");
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  };
}
for (const image of all("figure img")) image.closest("figure").querySelector("a[download$='.png']").href = image.src;
byId("more").onclick = () => showNextPage()[0].focus();

const sizes = new ResizeObserver((boxes) => boxes.forEach(({ target }) => markScrolling(target)));
for (const box of all(".scroll")) {
  sizes.observe(box);
  box.onscroll = () => markScrolling(box);
}

// Back from a link changes no filter, and so leaves the cards as they are.
function showAddress() {
  if (location.search === shownSearch) return;
  shownSearch = location.search;
  show(Object.fromEntries(new URLSearchParams(location.search)));
}
onpopstate = showAddress;
showAddress();
document.querySelector("nav details").open = !isNarrow;
