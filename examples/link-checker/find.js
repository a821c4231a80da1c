const page = http.get(input)
if (page.status >= 400) throw new Error(`${input} answered with status ${page.status}`)

const links = new Set()
for (const anchor of html.parse(page.body).all("a[href]")) {
  if (!URL.canParse(anchor.attrs.href, page.url)) continue
  const link = new URL(anchor.attrs.href, page.url)
  link.hash = ""
  if (link.protocol === "http:" || link.protocol === "https:") links.add(link.href)
}
for (const link of links) emit("link", link)
