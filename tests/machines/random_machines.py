"""Random definitions. Unless `racy`, the result of one does not depend on the order of events."""

import json
import random

from tests.machines.world import SCRIPTS

ECHO = {
    "statechart": "echo",
    "initial": "listening",
    "states": {
        "listening": {"on": {"ping": "answered"}},
        "answered": {
            "entry": {"send": {"to": "parent", "event": "pong", "data": "${[event.data]}"}},
            "on": {"never": "listening"},
        },
    },
}


class Maker(random.Random):
    def __init__(self, seed, *, racy):
        super().__init__(seed)
        self.racy = racy

    def machine(self, kind, depth=2):
        machine = getattr(self, kind)(depth)
        if self.racy:
            machine["limits"] = {"timeout": "${300 + 'ms'}", "jobs": self.randint(3, 40)}
        if self.random() < 0.2:
            machine["title"] = "${run.id.toUpperCase()}"
        return machine

    def job(self, depth, input, script=None):
        job = {"input": input}
        if depth and not script and self.random() < 0.25:
            job["machine"] = self.machine(self.choice(["flow", "statechart", "agent"]), depth - 1)
        else:
            job["script"] = (script or self.choice(["same"] * 6 + list(SCRIPTS))) + ".js"
        if self.random() < 0.3:
            after = self.choice(["failure", "failure", "always"])
            job["restart"] = {"after": after, "limit": self.randint(1, 2), "delay": "5ms to 8ms"}
        return job

    def read(self, *paths):
        """A path, or an expression that takes a worker."""
        path = self.choice(paths)
        return "${" + self.choice([path, f"[{path} ?? 0].flat().slice(0, 3)"]) + "}"

    def flow(self, depth):
        stages = {}
        for name in self.sample("abcdefg", self.randint(1, 6)):
            stages[name] = self.stage(stages, depth)
        parts = ("failed", "skipped", "output", "emitted")
        output = {
            name: [self.read(f"stages.{name}.{part}") for part in parts if self.sure(stage, part)]
            for name, stage in stages.items()
            if self.random() < 0.85
        }
        for name, stage in stages.items():
            if "each" in stage and self.random() < 0.3:
                output[name] = f"${{stages.{name}.output?.length}}"
        return {"flow": "f", "stages": stages, "output": output, "emit": self.choice(list(stages))}

    def sure(self, stage, part):
        """A child's emits and the text of its error depend on what it did first."""
        if self.racy or part in ("failed", "skipped"):
            return True
        is_script = "script" in stage["job"]
        return (
            is_script or "each" not in stage if part == "output" else is_script > ("each" in stage)
        )

    def stage(self, earlier, depth):
        stage = {}
        paths = ["run.id.length"]
        paths += [f"stages.{name}.output" for name in earlier if self.sure(earlier[name], "output")]
        sources = [name for name in earlier if self.sure(earlier[name], "emitted")]
        if self.random() < 0.4:
            source = {"items": self.choice([[1, 2, 3, 4], [], "${[3, 2, 1].map((n) => n)}"])}
            if sources and self.random() < 0.6:
                source = {"emitted": self.choice(sources)}
            elif self.random() < 0.5:
                rows = [self.choice([1, 2, 3, 4, 5, None]) for _ in range(self.randint(0, 12))]
                source = {"blob": f"${{{json.dumps(rows)}}}"}
            stage["each"] = source | {"concurrency": self.choice([1, 2, 9])}
            paths += ["item"] * 4
        if earlier and self.random() < 0.4:
            part = self.choice(["failed", "skipped"])
            stage["when"] = (
                f"${{{self.choice(['', '!'])}stages.{self.choice(list(earlier))}.{part}}}"
            )
        if earlier and self.random() < 0.2:
            stage["follows"] = self.choice(list(earlier))
        return stage | {"job": self.job(depth, self.read(*paths))}

    def statechart(self, depth):
        names = [f"s{n}" for n in range(self.randint(1, 5))]
        states = {}
        for name, following in zip(names, [*names[1:], "over"], strict=True):
            states[name] = self.state(name, following, depth)
            if self.racy and self.random() < 0.5:
                states[name].setdefault("timers", {})["late"] = f"{self.randint(1, 40)}ms"
                states[name]["on"].update(late=self.choice(names), tick=self.choice(names))
        output = [self.read(f"states.{name}.output") for name in names]
        states["over"] = {"end": self.choice(["done"] * 5 + ["failed"]), "output": output}
        return {"statechart": "c", "initial": "s0", "states": states}

    def state(self, name, following, depth):
        onward = {"done": following, "failed": following}
        form = self.choice(["job", "jobs", "loop", "timer", "ticket", "talk", "defer"])
        if form == "job":
            return {"job": self.job(depth, self.read("event.name", "run.id")), "on": onward}
        if form == "jobs":
            return {"jobs": {f"{name}_{n}": self.job(depth, n) for n in range(3)}, "on": onward}
        if form == "loop":
            job = self.job(depth, f"${{(states.{name}.output ?? 0) + 1}}", "same")
            rule = [{"when": "${event.data < 3}", "go": name}, following]
            return {"job": job, "on": onward | {"done": rule}}
        last = {"end": "done", "output": self.read("event.data")}
        inner = {"on": {}}
        outer = {"initial": f"{name}_in", "on": onward}
        outer["states"] = {f"{name}_in": inner, f"{name}_out": last}
        if form == "timer":
            inner.update(timers={"bell": "${5 + 'ms'}"}, on={"bell": f"{name}_out"})
        elif form == "ticket":
            inner.update(ticket=f"{name}_ok", on={f"{name}_ok": f"{name}_out"})
        elif form == "talk":
            send = {"to": f"{name}_in", "event": "ping", "data": self.read("run.id")}
            inner.update(job={"machine": ECHO}, entry={"send": send}, on={"pong": f"{name}_out"})
        else:
            keyed = {"script": "keyed.js", "restart": {"delay": "5ms"}}
            job = self.choice([{"script": "emit.js"}, keyed])
            inner.update(job=job, defer=["tick"], on={"done": f"{name}_next"})
            rule = {"when": "${event.data === 2}", "go": f"{name}_out"}
            outer["states"][f"{name}_next"] = {"on": {"tick": rule}}
        return outer

    def agent(self, depth):
        schema = {"type": "object", "properties": {"n": {"type": "number", "default": 7}}}
        tools = {
            name: {
                "description": name,
                "args": self.choice([{"n": "number"}, schema]),
                "job": self.job(depth, self.read("args.n")),
            }
            for name in ("t", "u")
        }
        args = [{"n": 1}, {"n": 2}, {"n": 3}, {"n": "x"}, {}]
        plan = [
            [[self.choice("ttuux"), self.choice(args)] for _ in range(self.randint(1, 3))]
            for _ in range(self.randint(0, 2))
        ]
        agent = {"agent": "a", "model": {"name": "claude"}, "prompt": plan, "tools": tools}
        return agent | ({"reply": {"seen": "list"}} if self.random() < 0.5 else {})
