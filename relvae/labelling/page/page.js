// The labelling page. All that the user or their files say is set as text, never as HTML.

const POLL_MS = 2000;
const MANY_OPTIONS = 7;
const KEY_SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowDown: "↓" };
const SERVER_GONE = "The server is gone, so nothing more is saved. Run the same command again, and open its new link.";

sessionStorage.tab ??= crypto.randomUUID();

let state = null; // What the server said last.
let view = "ask";
let opened = null; // The item that `askInTurn` is asking about, and where to go on from it.
let tiles = []; // The items of the grid, the doubtful labels or the history.
let historyLength = 0;
let shownSince = performance.now();
let ticked = new Set(); // The tags of the image on show, until they are saved.
let isBusy = false;
let writes = 0;
let loadedAhead = [];
const undoable = []; // For each key that wrote, the edits that take it back.
const reviewed = new Set(); // The doubtful images that were looked at again.
const drawnFrom = new Map();

const $ = (selector) => document.querySelector(selector);
const asked = () => opened?.item ?? state.hand[0];
const address = (image, size) => `images/${image}?size=${size}`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const focusedPlace = () => [...$("#tiles").children].indexOf(document.activeElement);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function picture(image, size, alt = "") {
  return element("img", { src: address(image, size), alt });
}

// Draws a part anew only if what it shows has changed, so that the focus and a selection stay. Says whether it did.
function fill(selector, shown, draw) {
  const text = JSON.stringify(shown);
  if (drawnFrom.get(selector) === text) return false;
  drawnFrom.set(selector, text);
  $(selector).replaceChildren(...draw());
  return true;
}

function say(message, isError = false) {
  $("#message").textContent = message;
  $("#message").classList.toggle("error", isError);
}

function warn(selector, message) {
  $(selector).textContent = message;
  $(selector).hidden = !message;
}

// The server

async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(path, body ? post : {});
  } catch {
    warn("#offline", SERVER_GONE);
    throw new Error("The server did not answer.");
  }
  if (response.ok) {
    warn("#offline", "");
    return response.json();
  }
  const reason = await response.text();
  if (!body || response.status === 403) warn("#offline", reason);
  throw new Error(reason);
}

function take(news) {
  const before = state?.hand[0]?.images.join();
  state = news;
  if (!opened && state.hand[0]?.images.join() !== before) shownSince = performance.now();
}

async function poll() {
  const writesBefore = writes;
  try {
    const news = await request(`state?tab=${sessionStorage.tab}`);
    if (writes === writesBefore && !isBusy) {
      take(news);
      draw();
    }
  } catch {
    // The page says so already.
  }
  setTimeout(poll, POLL_MS);
}

// Saves edits, each as { item, answer }. Gives the edits that take them back.
async function write(edits) {
  writes += 1;
  const news = await request(`answers?tab=${sessionStorage.tab}`, {
    edits: edits.map(({ item, answer }) => ({ images: item.images, answer, expected: item.answer })),
    seconds: (performance.now() - shownSince) / 1000,
  });
  take(news);
  shownSince = performance.now();
  return edits.map(({ item }, place) => ({ item: { ...item, answer: news.written[place] }, answer: item.answer }));
}

// Runs one action at a time. A key that comes meanwhile is dropped, since its image has not been seen yet.
async function act(action) {
  if (isBusy || !state) return;
  isBusy = true;
  say("");
  try {
    await action();
  } catch (error) {
    say(`Not saved: ${error.message}`, true);
  }
  isBusy = false;
  draw();
}

// Actions

async function answer(text) {
  const item = asked();
  if (view !== "ask" || !item) return;
  undoable.push(await write([{ item, answer: text }]));
  say(`Last saved: ${text || "a skip"}, for ${item.names.join(" and ")}`);
  if (opened?.from === "doubtful") reviewed.add(item.images[0]);
  await close();
}

// An option is the whole answer, unless it is a tag.
function choose(text) {
  if (state.kind !== "tags") return answer(text);
  if (!ticked.delete(text)) ticked.add(text);
}

function save() {
  if (state.kind === "tags") return answer([...ticked].join(";") || "none");
  if (!$("#number").value) return say("Type a number, or press S to skip.", true);
  return answer($("#number").value);
}

async function undo() {
  let edits = undoable.pop();
  if (!edits) {
    const { items } = await request("history");
    if (!items.length) return say("There is nothing to undo.");
    edits = [{ item: items[0], answer: null }];
  }
  const [{ item }] = await write(edits);
  say(edits.length > 1 ? `Took back ${edits.length} answers.` : `Took back the answer for ${item.names.join(" and ")}.`);
  if (view !== "ask") await show(view);
  else if (edits.length === 1) await askInTurn([item], "ask");
}

async function confirmGrid() {
  const edits = tiles.filter((item) => !item.isLeftOut).map((item) => ({ item, answer: item.guess }));
  if (edits.length) undoable.push(await write(edits));
  say(`Labelled ${counted(edits.length, "image")}.`);
  await askInTurn(tiles.filter((item) => item.isLeftOut), "grid");
}

// Asks about these items one by one, and then shows the view `from`.
async function askInTurn([item, ...others], from, place = 0) {
  if (!item) return show(from, place);
  opened = { item, others, from, place };
  view = "ask";
  shownSince = performance.now();
}

async function show(name, place = 0) {
  if (name === "grid") {
    tiles = (await request("grid")).items;
  } else if (name === "doubtful") {
    tiles = (await request("doubtful")).items.filter((item) => !reviewed.has(item.images[0]));
  } else if (name === "history") {
    tiles = [];
    do await loadOlder();
    while (tiles.length <= place && tiles.length < historyLength);
  }
  view = name;
  opened = null;
  shownSince = performance.now();
  draw();
  if (name !== "ask") focusTile(place);
}

async function loadOlder() {
  const { items, total } = await request(`history?start=${tiles.length}`);
  tiles = [...tiles, ...items];
  historyLength = total;
}

async function close() {
  if (opened) await askInTurn(opened.others, opened.from, opened.place);
}

function pick(place) {
  const item = tiles[place];
  if (view !== "grid") return askInTurn([item], view, place);
  item.isLeftOut = !item.isLeftOut;
  draw();
  focusTile(place);
}

function zoom() {
  const item = view === "ask" ? asked() : tiles[focusedPlace()];
  if (!item) return;
  const panes = item.images.map((image) => element("div", { tabIndex: 0 }, picture(image, "full")));
  $("#zoom").replaceChildren(...panes);
  $("#zoom").showModal();
}

function askForClass() {
  if (view !== "ask" || !asked()) return;
  $("#classes").replaceChildren(...state.options.map((option) => element("option", { value: option.answer })));
  $("#new-class form").reset();
  $("#new-class").showModal();
}

function focusTile(place) {
  $("#tiles").children[Math.max(0, Math.min(place, tiles.length - 1))]?.focus();
}

function moveFocus(key) {
  const columns = getComputedStyle($("#tiles")).gridTemplateColumns.split(" ").length;
  focusTile(focusedPlace() + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key]);
}

// What a key does in the current view, if anything.
function actionOf(key) {
  const option = state.options.find((option) => option.key === key);
  if (view === "ask" && option) return () => choose(option.answer);
  if (view === "ask" && key === "Enter" && ["tags", "measurement"].includes(state.kind)) return save;
  if (view !== "ask" && key.startsWith("Arrow")) return () => moveFocus(key);
  if (view === "grid" && key === "Enter" && tiles.length) return confirmGrid;
  const actions = {
    l: () => show("ask"),
    h: () => show("history"),
    s: () => (opened?.item.answer ? close() : answer("")),
    u: undo,
    z: zoom,
    Escape: close,
  };
  if (state.kind === "classes") {
    actions.g = () => show("grid");
    actions.d = () => show("doubtful");
  }
  if (["classes", "tags"].includes(state.kind)) actions.n = askForClass;
  return actions[key];
}

// Drawing

function headings() {
  if (view === "history") return ["Your answers, newest first", "Open one to change it: arrow keys, then Enter."];
  if (view === "doubtful") {
    if (!tiles.length) return ["No label is in doubt", "Labels that the others speak against will be listed here."];
    return ["The labels that the model doubts most", "Open one to look again: arrow keys, then Enter."];
  }
  if (view === "grid") {
    if (!tiles.length) return ["There are no guesses to confirm", "They come once two classes have some labels."];
    return ["Are these all right?", "Leave out any wrong guess: click it, or use the arrow keys and Space. Those come next."];
  }
  if (!asked()) return ["Nothing is left to ask", "Train with the command below."];
  if (asked().answer) return [state.question, `Its answer is ${asked().answer}. Esc keeps that.`];
  if (state.kind === "tags") return [state.question, "Tick all that apply, or none, and press Enter."];
  if (state.kind === "measurement") return [state.question, "Type the number, and press Enter."];
  return [state.question, state.options.length ? "" : "Press N to name the first class."];
}

function figures(item) {
  return item.images.map((image, side) => {
    const shown = picture(image, "large", "This image cannot be shown.");
    shown.onclick = zoom;
    return element("figure", {}, shown, element("figcaption", {}, item.names[side]));
  });
}

function optionButton({ answer: text, key, examples }) {
  const sign = key ? [element("kbd", {}, KEY_SIGNS[key] ?? key.toUpperCase())] : [];
  const pictures = examples.map((image) => picture(image, "small"));
  const properties = { onclick: () => act(() => choose(text)), ariaPressed: state.kind === "tags" ? ticked.has(text) : null };
  return element("button", properties, ...sign, element("span", {}, text), ...pictures);
}

function tile(item, place) {
  const pictures = item.images.map((image, side) => picture(image, "small", item.names[side]));
  const button = element("button", { onclick: () => act(() => pick(place)) }, element("div", {}, ...pictures));
  if (view === "grid") {
    button.ariaPressed = !item.isLeftOut;
    button.append(element("b", {}, item.isLeftOut ? "left out" : `✓ ${item.guess}`));
    const classes = [...new Set(tiles.map((other) => other.guess))];
    button.classList.toggle("tinted", classes.indexOf(item.guess) % 2 === 1);
  } else {
    button.append(element("b", {}, item.answer || "skipped"), element("small", {}, item.names.join(", ")));
  }
  return button;
}

function startFrom(earlier) {
  if (state.kind === "tags") {
    const tags = earlier.split(/[;|,]/).map((tag) => tag.trim());
    ticked = new Set(tags.filter((tag) => tag && tag.toLowerCase() !== "none"));
  } else if (state.kind === "measurement") {
    $("#number").value = earlier;
    $("#number").select();
  }
}

function drawQuestion() {
  const item = asked();
  const isNew = fill("#stage", [item?.images, item?.answer], () => (item ? figures(item) : []));
  if (isNew) startFrom(item?.answer ?? "");
  const newTags = [...ticked].filter((tag) => !state.options.some((option) => option.answer === tag));
  const options = [...state.options, ...newTags.map((tag) => ({ answer: tag, key: "", examples: [] }))];
  fill("#options", [options, [...ticked]], () => options.map(optionButton));
  if (state.kind === "measurement" && document.activeElement === document.body) $("#number").focus();
  $("#options").classList.toggle("many", state.options.length > MANY_OPTIONS);
  loadedAhead = state.hand.flatMap((next) => next.images.map((image) => picture(image, "large")));
}

function drawGallery() {
  fill("#tiles", [view, tiles], () => tiles.map(tile));
  $("#grid-actions").hidden = view !== "grid" || !tiles.length;
  $("#confirm span").textContent = `Confirm ${tiles.filter((item) => !item.isLeftOut).length}`;
  $("#older").hidden = view !== "history" || tiles.length >= historyLength;
}

function drawScore() {
  const last = state.scores.at(-1);
  $("#curve").toggleAttribute("hidden", !last);
  if (!last) {
    $("#score").textContent = "The score comes after about 25 answers.";
    return;
  }
  const [value, low, high] = [last.value, last.low, last.high].map((number) => number.toFixed(2));
  const detail = ` (95% interval ${low} to ${high}), on ${last.scored} random questions`;
  $("#score").replaceChildren(element("b", {}, `${last.name} ${value}`), detail);

  const scores = state.scores.filter((score) => score.name === last.name);
  const x = (score) => 26 + (288 * score.answers) / Math.max(1, last.answers);
  const y = (number) => 75 - 70 * Math.max(0, number);
  const points = (key) => scores.flatMap((score) => [-2, 2].map((shift) => `${x(score) + shift},${y(score[key])}`));
  $("#curve polyline").setAttribute("points", points("value").join(" "));
  $("#curve polygon").setAttribute("points", [...points("high"), ...points("low").reverse()].join(" "));
  $("#curve-end").textContent = counted(last.answers, "answer");
}

function backgroundNote() {
  const notes = [state.isChoosing ? "The model chooses most questions." : "The questions are drawn at random."];
  if (state.features < state.images) {
    notes.push(`Features are ready for ${state.features.toLocaleString("en")} of ${counted(state.images, "image")}.`);
  }
  return notes.join(" ");
}

function draw() {
  document.body.className = state.kind;
  for (const button of document.querySelectorAll("[data-view]")) {
    button.ariaCurrent = button.dataset.view === (opened?.from ?? view);
  }
  const [title, hint] = headings();
  $("#title").textContent = title;
  $("#hint").textContent = hint;
  $("#count").textContent = `${counted(state.answers, "answer")} in ${state.table}`;
  $("#ask").hidden = view !== "ask";
  $("#gallery").hidden = view === "ask";
  if (view === "ask") drawQuestion();
  else drawGallery();
  drawScore();
  $("#background").textContent = backgroundNote();
  const restored = `An older copy of ${state.table} was saved over it, so relvae put back ${counted(state.restored, "answer")}.`;
  warn("#restored", state.restored ? restored : "");
  warn("#problems", state.problems.join("\n"));
  fill("#commands", state.commands, () => state.commands.map((command) => element("code", {}, command)));
}

// Input

document.addEventListener("keydown", (event) => {
  if (!state || event.ctrlKey || event.metaKey || event.altKey || $("#new-class").open) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if ($("#zoom").open) {
    if (key === "z") $("#zoom").close();
    return;
  }
  const pressesAButton = key === "Enter" && event.target.matches("nav button, .actions button");
  const action = actionOf(key);
  if (!action || pressesAButton) return;
  event.preventDefault();
  const onlyMoves = view !== "ask" && key.startsWith("Arrow");
  if (onlyMoves || !event.repeat) act(action); // A key that is held down must not answer for further images.
});

for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = () => {
    button.blur(); // Or the next Enter would press it again.
    act(() => actionOf(button.dataset.key)?.());
  };
}
$("#older").onclick = () => act(loadOlder);
$("#zoom").onclick = () => $("#zoom").close();
$("#cancel").onclick = () => $("#new-class").close();
$("#new-class form").onsubmit = (event) => {
  event.preventDefault();
  const name = event.target.elements.answer.value.trim();
  $("#new-class").close();
  if (name) act(() => choose(name));
};

poll();
