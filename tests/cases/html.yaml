an-element-is-returned-as-a-map:
  script: return html.parse("<P Hidden id=a> x &lt;<!-- c --><svg><foreignObject>y").find("p")
  expect:
    output:
      tag: p
      attrs: { hidden: "", id: a }
      text: " x <y"
      children:
        - { tag: svg, attrs: {}, text: "y", children: [{ tag: foreignobject, attrs: {}, text: "y", children: [] }] }
the-tree-is-a-browsers:
  script: |
    const doc = html.parse("<noscript><img></noscript><title>t</title><table><tr><td>a<td>b</table>")
    return [doc.tree().tag, doc.find("html").tag, doc.find("body > :first-child > tbody td + td").text, doc.find("nav")]
  expect: { output: [html, html, b, null] }
a-document-cannot-be-returned:
  script: return html.parse("")
  expect: { ends: error, says: document }
a-deep-page-is-read:
  script: return html.parse("<div>".repeat(5000) + "<a>deep").find("div > a").text
  expect: { output: deep }
runaway-pages-are-refused:
  script: |
    const reopened = "<p>" + Array.from({ length: 5000 }, (_, n) => `<b a=${n}>`).join("") + "<p>x".repeat(5000)
    return [reopened, "<div>".repeat(200000)].map((page) => { try { html.parse(page) } catch (e) { return e.code } })
  expect: { output: [bad_input, bad_input] }
a-secret-behind-entities-is-masked:
  script: |
    const body = "<p title='&#112;lum-plum-plum'>&#112;lum-<b>plum</b>-plum"
    const page = http.get("http://@A@/reply", { query: { body, key: secrets.get("K") } }).body
    return html.parse(page).all("p").map((p) => [p.text, p.attrs.title])
  secrets: { K: plum-plum-plum }
  allow: ["net:@A@", "secret:K@*"]
  expect: { output: [["[secret K]", "[secret K]"]] }
