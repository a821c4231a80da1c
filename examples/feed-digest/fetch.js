// A blob keeps the charset that the server declared.
const reply = http.get(input, { as: "blob" })
if (reply.status !== 200) throw new Error(`status ${reply.status}`)

const posts = xml.select(reply.body, { xpath: "//item | //*[local-name() = 'entry']" })

return posts.map((post) => {
  const part = (...tags) => post.children.find((child) => tags.includes(child.tag))
  const link = post.children.find(
    (child) => child.tag === "link" && (child.attrs.rel ?? "alternate") === "alternate",
  )
  return {
    title: part("title")?.text.trim() ?? "Untitled",
    link: new URL(link?.attrs.href ?? link?.text ?? "", reply.url).href,
    time: Date.parse(part("pubDate", "published", "updated")?.text.trim() ?? "") || 0,
  }
})
