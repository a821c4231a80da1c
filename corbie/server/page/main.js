// Signing in and out, and showing the view that the address names.

import { request, session } from "./lib/api.js";
import { h, setTitle } from "./lib/dom.js";
import { tick } from "./lib/format.js";
import { persist } from "./lib/live.js";
import { currentRoute } from "./lib/route.js";
import { empty } from "./lib/widgets.js";
import { showRun } from "./run/view.js";
import { showMachines } from "./views/machines.js";
import { showRuns } from "./views/runs.js";
import { showSignIn } from "./views/signin.js";
import { showUsage } from "./views/usage.js";

const VIEWS = new Map([["runs", showRuns], ["machines", showMachines], ["usage", showUsage]]);
const main = document.querySelector("main");
const bar = document.querySelector("#bar");
let leaving = new AbortController();

async function show(notice) {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const page = h("div.page");
  main.replaceChildren(page);
  bar.hidden = !session.token;
  if (!session.token) return showSignIn(page, notice, show);
  try {
    session.account ??= await persist(signal, () => request("/usage", { signal }));
    const { section, id, query } = currentRoute();
    markBar(section);
    main.focus({ preventScroll: true });
    const view = section === "runs" && id ? showRun : VIEWS.get(section);
    if (!view) throw new Error("There is no such page.");
    await view(page, { id, query, signal });
  } catch (error) {
    if (signal.aborted) return;
    leaving.abort();
    showFailure(page, error);
  }
}

function markBar(section) {
  bar.querySelector("#tenant").textContent = session.account.name;
  for (const link of bar.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
}

function showFailure(page, error) {
  const heading = error.status === 404 ? "Not found" : "This cannot be shown";
  setTitle(heading);
  page.replaceChildren(empty(heading, error.message, h("a.button", { href: "#/runs" }, "All runs")));
}

session.onEnd = show;
bar.querySelector("#sign-out").addEventListener("click", () => session.end());
addEventListener("hashchange", () => show());
setInterval(tick, 1000);
show();
