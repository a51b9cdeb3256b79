// Shows the providers' summary above the link to it. The server parses the graph for it, so it waits to be seen.
"use strict";

async function showProviders(link) {
  const response = await fetch(link.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const summary = page.getElementById("summary");
  if (summary) link.parentElement.before(summary); // if not, the link leads to the reason
}

for (const link of document.querySelectorAll("a[data-providers]")) {
  new IntersectionObserver((entries, observer) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    showProviders(link).catch(console.warn);
  }).observe(link);
}
