# What both agents include. For a model on this computer, write instead:
#   model: { name: NAME, service: openai-chat, address: "http://127.0.0.1:8080" }
model: { name: claude-sonnet-4-5, secret: ANTHROPIC_API_KEY }

tools:
  read:
    description: Gives the text of a note. Without a name, lists the notes.
    args: { name: "string?" }
    job:
      script: ./read.js
      input: { directory: "${values.notes}", name: "${args.name}" }
      allow: ["fs.read:${values.notes}/**"]
