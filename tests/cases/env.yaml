set-empty-and-unset:
  script: 'return ["SHOP_ID", "SHOP_EMPTY", "SHOP_NONE"].map((name) => env.get(name, { otherwise: [1] }))'
  env: { SHOP_ID: "7", SHOP_EMPTY: "" }
  allow: ["env:SHOP_*"]
  expect: { output: ["7", "", [1]], used: ["env:SHOP_EMPTY", "env:SHOP_ID", "env:SHOP_NONE"] }
an-unset-variable-needs-its-entry-too:
  script: return env.get("shop_none")
  allow: ["env:SHOP_*"]
  expect: { ends: denied, refused: "env:shop_none" }
an-empty-name:
  script: try { env.get("") } catch (error) { return error.code }
  expect: { output: bad_input }
a-secrets-variable-is-masked:
  script: return env.get("K").length
  env: { K: quince-jelly }
  secrets: { K: quince-jelly }
  allow: [env, "secret:K@*"]
  expect: { output: 10 }
