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

const each = (selector, action) => document.querySelectorAll(selector).forEach(action);
each("#sign-in", (form) => {
  redeemLink(form);
  addEventListener("hashchange", () => redeemLink(form));
});
// Back restores a page with its controls as they were left, which is not what the page lists.
addEventListener("pageshow", (event) => event.persisted && each("[data-shows-state]", (form) => form.reset()));
each("[data-copy]", (button) => button.addEventListener("click", () => copy(button)));
each("[data-submit]", (control) => control.addEventListener("change", () => control.form.submit()));
each("[data-confirm]", (form) => form.addEventListener("submit", (event) => confirm(form.dataset.confirm) || event.preventDefault()));
