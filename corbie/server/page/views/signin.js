// Asking for a token.

import { request, session } from "../lib/api.js";
import { h, setTitle } from "../lib/dom.js";
import { field, form } from "../lib/widgets.js";

export function showSignIn(page, notice, enter) {
  async function signIn(fields) {
    const token = fields.token.trim();
    if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token. Paste it whole, and alone.");
    session.begin(token, await request("/usage", { token }));
    enter();
  }

  setTitle("Sign in");
  page.append(
    h("div.sign-in",
      h("h1.brand", "Corbie"),
      h("p.dim", "Sign in to watch and steer your runs."),
      notice && h("p.problem", { role: "alert" }, notice),
      form("form.card", signIn,
        field("Token", "input", { name: "token", type: "password", required: true }),
        h("button.primary", "Sign in"),
      ),
      h("p.hint", "The operator makes one with ", h("code", "corbie tenant add"), ".", h("br"), "Only this tab keeps it."),
    ),
  );
  page.querySelector("input").focus();
}
