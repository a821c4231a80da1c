# corbie run start examples/notes-agent/edit.yaml --wait --secret-env ANTHROPIC_API_KEY \
#   --value notes="$HOME/notes" --input '{"task": "Add oat milk to shopping.md"}'
# Then, from another terminal, with the IDs that each command prints:
#   corbie run show ID --tickets
#   corbie run show CHILD --record      (the note and its new text)
#   corbie run reply CHILD TICKET true
agent: edit-notes
description: Changes notes, each time with a person's approval.
input: { task: string }

include: ./common.yaml
system: Read a note before you change it. If a change is turned down, stop and say so.
prompt: ${input.task}

tools:
  write: { machine: ./approved-write.yaml }
