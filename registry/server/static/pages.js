// Conveniences only: every page works without this, apart from the one-time sign-in link.
"use strict";

function redeemLink(form) {
  // The secret is in the fragment, which no server or proxy ever logs. Other fragments are places in a page.
  if (!/^#[\w-]{32}$/.test(location.hash)) return;
  form.elements.link.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.submit();
}

async function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  // Over plain HTTP there is no clipboard API.
  await (navigator.clipboard?.writeText(button.dataset.copy) ?? document.execCommand("copy"));
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function suggest(vocabulary, word) {
  const colon = word.indexOf(":");
  const key = word.slice(0, Math.max(colon, 0)).toLowerCase();
  const typed = word.slice(colon + 1).toLowerCase();
  const values = (name) => {
    const known = Object.hasOwn(vocabulary.values, name) ? vocabulary.values[name] : [];
    const position = (value) => value.toLowerCase().indexOf(typed);
    return known
      .filter((value) => position(value) >= 0)
      .sort((a, b) => Math.sign(position(a)) - Math.sign(position(b)))
      .map((value) => ({ text: `${name}:${/[\s()"]/.test(value) ? JSON.stringify(value) : value} `, about: "" }));
  };
  if (colon >= 0) return values(key);
  const keys = Object.entries(vocabulary.keys).filter(([name]) => name.startsWith(typed));
  return [...keys.map(([name, about]) => ({ text: `${name}:`, about })), ...(typed ? values("op") : [])];
}

function complete(input) {
  const list = document.getElementById(input.getAttribute("aria-controls"));
  let vocabulary, options = [], active = -1;
  const word = () => input.value.slice(0, input.selectionStart).match(/[^\s()]*$/)[0].replace(/^-/, "");

  function show(suggestions, chosen = -1) {
    [options, active] = [suggestions, chosen];
    list.replaceChildren(...options.map((option, index) => {
      const item = Object.assign(document.createElement("li"), { id: `completion-${index}`, role: "option" });
      item.setAttribute("aria-selected", index === active);
      item.append(
        Object.assign(document.createElement("code"), { textContent: option.text }),
        Object.assign(document.createElement("span"), { textContent: option.about, className: "muted small" }),
      );
      item.addEventListener("mousedown", (event) => (event.preventDefault(), accept(option)));
      return item;
    }));
    list.hidden = !options.length;
    input.setAttribute("aria-expanded", !list.hidden);
    if (active < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", `completion-${active}`);
  }

  async function update() {
    vocabulary ??= fetch(input.dataset.vocabulary).then((response) => (response.ok ? response.json() : { keys: {}, values: {} }));
    const known = await vocabulary;
    const shouldSuggest = document.activeElement === input && (word() || !input.value);
    show(shouldSuggest ? suggest(known, word()).slice(0, 10) : []);
  }

  function accept(option) {
    input.setRangeText(option.text, input.selectionStart - word().length, input.selectionStart, "end");
    update();
  }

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

const each = (selector, action) => document.querySelectorAll(selector).forEach(action);
each("#sign-in", (form) => {
  redeemLink(form);
  addEventListener("hashchange", () => redeemLink(form));
});
each("[data-vocabulary]", complete);
each("[data-copy]", (button) => button.addEventListener("click", () => copy(button)));
each("[data-submit]", (control) => control.addEventListener("change", () => control.form.submit()));
each("[data-confirm]", (form) => form.addEventListener("submit", (event) => confirm(form.dataset.confirm) || event.preventDefault()));
