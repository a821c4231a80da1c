const page = html.parse(fs.read(input.path, { as: "bytes" }))

return {
  title: page.find("title")?.text.trim(),
  headings: page.all("h1, h2, h3").map((heading) => heading.text.trim()),
}
