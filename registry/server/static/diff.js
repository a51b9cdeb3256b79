// Keeps the suggestions of Compare's boxes in step with what is typed.
"use strict";

for (const input of document.querySelectorAll("[data-suggestions]")) {
  input.addEventListener("input", async () => {
    const typed = input.value;
    const response = await fetch(`${input.dataset.suggestions}?${new URLSearchParams({ q: typed })}`);
    const refs = response.ok ? await response.json() : [];
    // An answer may arrive after that to a later keystroke.
    if (typed === input.value) input.list.replaceChildren(...refs.map((ref) => new Option("", ref)));
  });
}
