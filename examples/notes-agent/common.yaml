# What both agents include. For a model on this computer, write instead:
#   model: { name: NAME, address: "http://localhost:11434", service: openai-chat }
model: { name: claude-sonnet-4-5, secret: ANTHROPIC_API_KEY }

tools:
  read:
    description: Gives the text of a note. Without a name, lists the notes.
    args: { name: "string?" }
    job:
      script: ./read.js
      input: { directory: "${values.notes}", name: "${args.name}" }
      allow: ["fs.read:${values.notes}/**"]
