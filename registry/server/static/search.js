// Completion in the query box, and the filter box of the facets. The page works without both.
"use strict";

const MOST_COMPLETIONS = 50;

// The term around the caret: where it starts and ends, and its text up to the caret.
function termAt(query, caret) {
  const terms = [...query.matchAll(/(?!-)(?:"(?:[^"\\]|\\.)*"?|\[[^\][()"]*\]|[^\s()"])+/g)];
  const term = terms.find((match) => match.index <= caret && caret <= match.index + match[0].length);
  if (!term) return { start: caret, end: caret, typed: "" };
  return { start: term.index, end: term.index + term[0].length, typed: query.slice(term.index, caret) };
}

async function suggest(lookUp, typed) {
  const colon = typed.indexOf(":");
  const key = colon < 0 ? "op" : typed.slice(0, colon).toLowerCase();
  const text = typed.slice(colon + 1).replaceAll('"', "");
  const { keys, examples } = await lookUp("op", "");
  if (!Object.hasOwn(keys, key)) return [];
  const known = typed ? (await lookUp(key, text)).values[key] : [];
  if (!known) return text ? [] : [{ text: `${examples[key]} `, about: "an example" }];
  const quoted = (value) => (/[\s()"]/.test(value) ? `"${value.replace(/["\\]/g, "\\$&")}"` : value);
  const values = known.slice(0, MOST_COMPLETIONS).map((value) => ({ text: `${key}:${quoted(value)} `, about: "" }));
  if (known.length > MOST_COMPLETIONS) values.at(-1).about = "and more: keep typing";
  const names = colon < 0 ? Object.keys(keys).filter((name) => name.startsWith(text.toLowerCase())) : [];
  return [...names.map((name) => ({ text: `${name}:`, about: keys[name] })), ...values];
}

function complete(input) {
  const list = document.getElementById(input.getAttribute("aria-controls"));
  const answers = new Map();
  let options = [], active = -1, turn = 0;
  const term = () => termAt(input.value, input.selectionStart);

  function lookUp(key, containing) {
    const address = `${input.dataset.vocabulary}?${new URLSearchParams({ key, containing })}`;
    const none = () => (answers.delete(address), { keys: {}, values: { [key]: [] } });
    if (!answers.has(address)) answers.set(address, fetch(address).then((response) => (response.ok ? response.json() : none()), none));
    return answers.get(address);
  }

  function show(suggestions, chosen = -1) {
    if (suggestions !== options) turn++; // an answer on its way is out of date, unless only the highlight moves
    [options, active] = [suggestions, chosen];
    list.replaceChildren(...options.map((option, index) => {
      const item = Object.assign(document.createElement("li"), { id: `completion-${index}`, role: "option" });
      item.setAttribute("aria-selected", index === active);
      item.append(
        Object.assign(document.createElement("code"), { textContent: option.text }),
        Object.assign(document.createElement("span"), { textContent: option.about, className: "muted small" }),
      );
      item.addEventListener("mousedown", () => accept(option));
      return item;
    }));
    list.hidden = !options.length;
    input.setAttribute("aria-expanded", !list.hidden);
    if (active < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", `completion-${active}`);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  async function update() {
    const asked = ++turn, { typed } = term();
    const suggestions = typed || !input.value ? await suggest(lookUp, typed) : [];
    if (asked === turn) show(document.activeElement === input ? suggestions : []);
  }

  function accept(option) {
    const { start, end } = term();
    // A key replaces only the key of a term that has one. A value replaces the term, and the space after it.
    const keyLength = option.text.endsWith(":") ? input.value.slice(start, end).indexOf(":") + 1 : 0;
    input.setRangeText(option.text, start, keyLength ? start + keyLength : end + (option.text.endsWith(" ") && input.value[end] === " "), "end");
    show([]);
    if (option.text.endsWith(":")) update();
  }

  list.addEventListener("mousedown", (event) => event.preventDefault()); // its scroll bar must not take the focus
  input.addEventListener("input", update);
  input.addEventListener("click", update);
  input.addEventListener("blur", () => show([]));
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && options.length) show(options, ((step > 0 ? active : Math.max(active, 0)) + step + options.length) % options.length);
    else if (step) update();
    else if (event.key === "Escape") show([]);
    else if ((event.key === "Enter" || event.key === "Tab") && active >= 0) accept(options[active]);
    else return;
    event.preventDefault();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    input.focus();
    input.selectionStart = input.value.length;
  });
}

function filterFacets(box) {
  box.hidden = false;
  box.addEventListener("input", () => {
    const text = box.value.trim().toLowerCase();
    for (const facet of document.querySelectorAll(".facet")) {
      for (const row of facet.querySelectorAll("li")) row.hidden = !row.querySelector("span").textContent.toLowerCase().includes(text);
      for (const fold of facet.querySelectorAll("details")) fold.open = fold.firstElementChild.hidden = Boolean(text);
      facet.hidden = !facet.querySelector("li:not([hidden])");
    }
    document.getElementById("no-facets").hidden = Boolean(document.querySelector(".facet:not([hidden])"));
  });
}

document.querySelectorAll("[data-vocabulary]").forEach(complete);
document.querySelectorAll("#facet-filter").forEach(filterFacets);
