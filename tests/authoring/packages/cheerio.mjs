import * as cheerio from "cheerio"

const $ = cheerio.load(`<title>Tides &amp; times</title><ul><li class=a><a href="/oban">Oban&nbsp;&eacute;</a><li data-m="4.1"><b>Mull<i>!</b></i></ul>
<table><tr><td>1<td>2<tr><td>3<td>4</table><form><input name=q value="a b"><select name=s><option selected>x</select></form>`, { baseURI: "https://example.com/x/" })
$("li:last-child").addClass("last").append("<em>&lt;new&gt;</em>")

export default {
  title: $("title").text(),
  links: $("a[href^='/']").map((_, a) => [[$(a).text(), $(a).prop("href")]]).get(),
  rows: $("tr").toArray().map((row) => $(row).find("td").toArray().map((cell) => $(cell).text())),
  data: $("li:not(.a)").data("m"),
  form: $("form").serialize(),
  extracted: $.extract({ items: ["li:has(b)"] }),
  html: $.html(),
  xml: cheerio.load("<a><B c='1'/></a>", { xml: true }).xml(),
}
