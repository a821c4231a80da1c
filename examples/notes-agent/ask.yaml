# corbie test examples/notes-agent/ask.yaml --secret-env ANTHROPIC_API_KEY \
#   --value notes="$PWD/docs" --input '{"question": "What does keep: do?"}'
agent: ask-notes
description: Answers a question from a directory of notes, which it can only read.
input: { question: string }

include: ./common.yaml
system: Answer from the notes alone, and name the note that you used.
prompt: ${input.question}
