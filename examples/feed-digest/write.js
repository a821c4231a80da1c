const text = (words) => words.replace(/\s+/g, " ").replace(/[\\`*_[\]<>]/g, "\\$&")

const posts = input.feeds
  .flatMap((feed) => feed.output ?? [])
  .filter((post) => post.link.startsWith("http"))
  .sort((a, b) => b.time - a.time)
  .slice(0, input.most)
  .map((post) => `- ${time.clock(post.time).date} [${text(post.title)}](<${post.link}>)`)

const failures = input.feeds
  .filter((feed) => feed.error)
  .map((feed) => `- Could not read ${text(feed.item)}: ${text(feed.error)}`)

return blobs.make(["# Digest", "", ...posts, ...failures, ""].join("\n"), { type: "text/markdown" })
