# What needs a model that answers is in tests/machines/test_agents.py.

a-service-that-is-no-model-fails-the-turn:
  machine: |
    agent: a
    model: { name: m, service: openai-chat, address: "http://@A@" }
    prompt: Go
  expect: { ends: error, says: "turn: ", never: ", column ", used: ["net:@A@"] }
an-address-may-have-a-query:
  machine: |
    agent: a
    model: { name: gpt, address: "http://@A@/openai?api-version=1&who=a@b" }
  expect: { ends: error, says: "turn: ", used: ["net:@A@"] }
a-turn-needs-its-secret:
  machine: |
    agent: a
    model: { name: claude, address: "http://@A@", secret: MODEL_KEY }
    prompt: Go
  expect: { ends: error, says: ["turn: ", MODEL_KEY], used: [] }
a-parent-limits-the-turns-of-its-child:
  machine: |
    flow: f
    stages:
      ask:
        job:
          allow: ["net:@B@"]
          machine: { agent: a, model: { name: claude, address: "http://@A@" }, prompt: Go }
  expect: { ends: denied, refused: "net:@A@", layer: the job "ask" in the definition of "f" }
a-mismatch-comes-before-any-turn:
  machine: |
    agent: a
    input: { question: string }
    model: { name: claude, address: "http://@A@" }
    prompt: ${input.question}
  expect: { ends: error, says: "question: missing", used: [] }
