"""A retry repeats no effect unasked, and forgets no finished job."""

import time

import pytest

import corbie
from tests.support.command import eventually
from tests.support.files import lay_out

SEND = "fs.write(`${input.to}/sent`, { text: `${input.n} ${job.request}\\n`, append: true })"


class Shop:
    """A flow that checks, sends an item for each number that `list.js` gives, and then ships."""

    def __init__(self, runs, directory):
        self.runs, self.directory = runs, directory

    def write(
        self,
        *,
        each='{ items: "${stages.list.output}", serial: true }',
        keep="1h",
        input="item",
        **scripts,
    ):
        machine = f"""
            flow: shop
            keep: {keep}
            stages:
              check: {{ job: ./check.js }}
              list: {{ follows: check, job: ./list.js }}
              mail:
                each: {each}
                job:
                  script: ./mail.js
                  input: {{ n: "${{{input}}}", to: {self.directory} }}
                  allow: ["fs.write:{self.directory}/sent"]
              ship: {{ follows: mail, job: ./ship.js }}
        """
        usual = {"check": "return 1", "list": "return [1, 2, 3]", "mail": SEND, "ship": "return 1"}
        files = {f"{name}.js": source for name, source in (usual | scripts).items()}
        return lay_out(self.directory, {"shop.yaml": machine, **files}) / "shop.yaml"

    def run(self, **changes):
        return self.runs.wait(self.runs.start(self.write(**changes)), 60)

    def retry(self, run, choices=None, **changes):
        self.write(**changes)
        return self.runs.wait(self.runs.retry(run.id, **choices or {}), 60)

    def sent(self, column=0):
        return [line.split()[column] for line in (self.directory / "sent").read_text().splitlines()]


@pytest.fixture
def shop(runs, tmp_path):
    return Shop(runs, tmp_path)


SLIP = "throw new Error('slip')"
FAILS_AT_3 = f"if (input.n === 3) {SLIP}; {SEND}"


def test_a_chain_of_retries_forgets_nothing(shop):
    early = shop.retry(shop.run(ship=SLIP), check=SLIP)
    assert early.error.startswith("check")
    assert shop.retry(early).status == "done"
    assert shop.sent() == ["1", "2", "3"]


def test_retrying_the_first_run_again_knows_what_its_retry_finished(shop):
    first = shop.run(check=SLIP)
    assert shop.retry(first, ship=SLIP).error.startswith("ship")
    assert shop.retry(first).status == "done"
    assert shop.sent() == ["1", "2", "3"]


def test_a_cancelled_retry_forgets_nothing_and_a_live_one_has_no_rival(shop):
    first = shop.run(ship=SLIP)
    shop.write(check="for (;;);")
    stuck = shop.runs.retry(first.id)
    with pytest.raises(corbie.UsageError, match=f"has a retry already, {stuck}"):
        shop.runs.retry(first.id)
    shop.runs.cancel(stuck)
    assert shop.retry(shop.runs.wait(stuck, 60)).status == "done"
    assert shop.sent() == ["1", "2", "3"]


def test_an_unfinished_job_keeps_its_request(shop):
    loses_reply = f"{SEND}; if (input.n === 2) {SLIP}"
    first = shop.run(mail=loses_reply)
    shop.retry(shop.retry(first, mail=loses_reply), {"keep": ["mail"]})
    assert shop.sent(1) == [f"{first.id}/mail.{index}" for index in (0, 1, 1, 1, 2)]


def test_a_mended_script_stops_a_retry_until_the_stage_is_kept(shop):
    first = shop.run(mail=FAILS_AT_3)
    with pytest.raises(
        corbie.UsageError, match=r"2 finished jobs of mail .* --keep mail .* --redo"
    ):
        shop.retry(first)
    kept = shop.retry(first, {"keep": ["mail"]}, ship=SLIP)
    assert shop.retry(kept).status == "done"
    assert shop.sent() == ["1", "2", "3"]


def test_a_job_that_is_redone_has_a_new_request(shop):
    first = shop.run(mail=FAILS_AT_3)
    again = shop.retry(first, {"redo": ["mail"]})
    assert shop.sent() == ["1", "2", "1", "2", "3"]
    assert shop.sent(1)[2:] == [f"{again.id}/mail.0", f"{again.id}/mail.1", f"{first.id}/mail.2"]


def test_a_stage_that_does_not_exist_is_refused(shop):
    with pytest.raises(corbie.UsageError, match='no stage "mial"; the stages are check, list'):
        shop.retry(shop.run(ship=SLIP), {"keep": ["mial"]})


def test_items_are_found_again_in_a_list_that_has_a_new_order(shop):
    each = "${stages.list.output}"
    first = shop.run(each=each, ship=SLIP)
    assert shop.retry(first, each=each, list="return [9, 3, 1, 2]").status == "done"
    assert sorted(shop.sent()) == ["1", "2", "3", "9"]
    assert len(set(shop.sent(1))) == 4


@pytest.mark.parametrize("input", ["item", "item + 0"])
def test_a_new_item_is_not_taken_for_one_that_comes_later(shop, input):
    first = shop.run(input=input, mail=FAILS_AT_3)
    again = shop.retry(first, {"keep": ["mail"]}, input=input, list="return [8, 9, 1, 2, 3]")
    assert again.status == "done"
    assert shop.sent() == ["1", "2", "8", "9", "3"]
    assert len(set(shop.sent(1))) == 5


def test_a_renamed_stage_stops_a_retry(shop):
    first = shop.run(ship=SLIP)
    path = shop.write()
    path.write_text(path.read_text().replace("mail:", "post:").replace("s: mail", "s: post"))
    with pytest.raises(corbie.UsageError, match=r"3 finished jobs of mail .* renamed"):
        shop.runs.retry(first.id)
    assert shop.runs.wait(shop.runs.retry(first.id, redo=["mail"]), 60).status == "done"
    assert shop.sent() == ["1", "2", "3"] * 2


def orders(directory, numbers, mail):
    machine = f"""
        flow: outer
        stages:
          order:
            each: {{ items: {numbers}, serial: true }}
            job:
              input: ${{item}}
              machine:
                flow: inner
                stages:
                  mail:
                    job:
                      script: ./mail.js
                      input: {{ n: "${{input}}", to: {directory} }}
                      allow: [disk]
    """
    return lay_out(directory, {"m.yaml": machine, "mail.js": mail}) / "m.yaml"


def test_keeping_a_mended_script_does_not_skip_the_child_of_a_new_item(shop):
    first = shop.runs.wait(shop.runs.start(orders(shop.directory, [1, 3], FAILS_AT_3)), 60)
    orders(shop.directory, [7, 3], SEND)
    stopped = shop.runs.wait(shop.runs.retry(first.id, keep=["mail"]), 60)
    assert "the input of mail changed" in stopped.error


def test_the_child_of_a_new_item_does_not_inherit_a_request(shop):
    loses_reply = f"{SEND}; if (input.n === 3) {SLIP}"
    first = shop.runs.wait(shop.runs.start(orders(shop.directory, [3], loses_reply)), 60)
    orders(shop.directory, [7], loses_reply)
    assert shop.runs.wait(shop.runs.retry(first.id), 60).status == "done"
    assert shop.sent() == ["3", "7"]
    assert len(set(shop.sent(1))) == 2


def test_a_chart_counts_a_failure_that_a_later_visit_made_good(runs, tmp_path):
    machine = """
        statechart: again
        initial: ask
        states:
          ask: { job: ./ask.js, on: { failed: ask, done: over } }
          over: { end: done }
    """
    lay_out(tmp_path, {"m.yaml": machine, "ask.js": f"if (job.name !== 'ask#3') {SLIP}"})
    run = runs.wait(runs.start(tmp_path / "m.yaml"), 60)
    assert list(map(str, run.handled)) == ["2 of 3 jobs failed in ask"]


def test_a_changed_input_stops_a_retry_before_the_job_starts(shop):
    changed = {"list": "return [10, 20, 30]"}
    stopped = shop.retry(shop.run(ship=SLIP), {"keep": ["mail"]}, **changed)
    assert "3 finished jobs of mail" in stopped.error
    assert "the input of mail.0 changed" in stopped.error
    assert shop.retry(stopped, {"keep": ["mail"]}, **changed).status == "done"
    assert shop.sent() == ["1", "2", "3"]


def test_an_emit_with_a_key_has_its_first_value_in_a_retry(shop):
    emits = "for (const n of [1, 2]) emit('n', Math.random(), { key: n });"
    each = "{ emitted: list }"
    shop.write(each=each, list=f"{emits} for (;;);")
    first = shop.runs.start(shop.directory / "shop.yaml")
    eventually(lambda: sum(e.kind == "job_ended" for e in shop.runs.entries(first)) == 3)
    shop.runs.cancel(first)
    first = shop.runs.wait(first, 60)
    again = shop.retry(first, each=each, list=f"{emits} emit('n', 7, {{ key: 3 }})")
    assert again.status == "done"
    assert shop.sent()[2:] == ["7"]


def test_a_done_run_counts_its_failed_items_and_can_be_retried(runs, tmp_path):
    machine = f"""
        flow: outer
        stages:
          batch:
            each: [[1, 2, 3], [4, 5]]
            job:
              input: {{ list: "${{item}}" }}
              machine:
                flow: inner
                stages:
                  mail:
                    each: ${{input.list}}
                    job:
                      script: ./mail.js
                      input: {{ n: "${{item}}", to: {tmp_path} }}
                      allow: [disk]
                output: ${{stages.mail.output.length}}
    """
    mail = f"if (input.n % 2 && !fs.exists(`${{input.to}}/up`)) {SLIP}; {SEND}"
    first = runs.wait(
        runs.start(lay_out(tmp_path, {"m.yaml": machine, "mail.js": mail}) / "m.yaml")
    )
    assert (first.status, *map(str, first.handled)) == ("done", "3 items failed in batch/mail")
    (tmp_path / "up").touch()
    again = runs.wait(runs.retry(first.id), 60)
    assert (again.status, again.handled) == ("done", [])
    shop = Shop(runs, tmp_path)
    assert sorted(shop.sent()) == ["1", "2", "3", "4", "5"]
    children = {child.id for child in runs.ls(parent=first.id)}
    assert {request.partition("/")[0] for request in shop.sent(1)} == children


class TestCollection:
    def test_a_retry_outlives_the_run_that_it_retries(self, tmp_path):
        with corbie.open_store(tmp_path / "store") as runs:
            first = Shop(runs, tmp_path).run(keep="1ms", ship=SLIP)
        with corbie.open_store(tmp_path / "store", drive=False) as runs:
            Shop(runs, tmp_path).write()
            id = runs.retry(first.id)
            assert runs.collect().runs == 1
        with corbie.open_store(tmp_path / "store") as runs:
            assert runs.wait(id, 60).status == "done"
        assert Shop(runs, tmp_path).sent() == ["1", "2", "3"]

    @pytest.mark.parametrize(("top", "child"), [("1h", "1ms"), ("200ms", "1h")])
    def test_entries_that_gc_removes_are_not_forgotten(self, tmp_path, top, child):
        machine = f"""
            flow: outer
            keep: {top}
            stages:
              pay:
                job:
                  machine:
                    flow: inner
                    keep: {child}
                    stages:
                      mail:
                        job:
                          script: ./mail.js
                          input: {{ n: 1, to: {tmp_path} }}
                          allow: [disk]
              wait:
                follows: pay
                job: {{ script: ./wait.js, allow: [disk] }}
        """
        wait = f"log('waiting'); while (!fs.exists('{tmp_path}/up'));"
        lay_out(tmp_path, {"m.yaml": machine, "mail.js": SEND, "wait.js": wait})
        with corbie.open_store(tmp_path / "store") as runs:
            id = runs.start(tmp_path / "m.yaml")
            eventually(lambda: any(entry.kind == "log" for entry in runs.entries(id)))
            time.sleep(0.25)
            runs.collect()
            assert "mail" not in [entry.fields.get("job") for entry in runs.entries(id)]
            runs.cancel(id)
            runs.wait(id)
            (tmp_path / "up").touch()
            assert runs.wait(runs.retry(id), 60).status == "done"
        assert Shop(runs, tmp_path).sent() == ["1"]

    def test_a_loop_whose_rounds_gc_has_removed_is_only_redone_on_request(self, tmp_path):
        machine = f"""
            statechart: loop
            keep: 200ms
            initial: mail
            states:
              mail:
                job: {{ script: ./mail.js, input: {{ n: 1, to: {tmp_path} }}, allow: [disk] }}
                on: {{ done: [{{ when: "${{event.data}}", go: mail }}, idle] }}
              idle: {{ ticket: ok, on: {{ ok: mail }} }}
        """
        lay_out(tmp_path, {"m.yaml": machine, "mail.js": f"{SEND}; return job.name !== 'mail#3'"})
        with corbie.open_store(tmp_path / "store") as runs:
            id = runs.start(tmp_path / "m.yaml")
            eventually(lambda: runs.tickets(id))
            time.sleep(0.25)
            runs.collect()
            runs.cancel(id)
            runs.wait(id)
            with pytest.raises(corbie.UsageError, match=r"2 finished jobs of mail .* gc has"):
                runs.retry(id, keep=["mail"])
            again = runs.retry(id, redo=["mail"])
            eventually(lambda: runs.tickets(again))
        assert len(Shop(runs, tmp_path).sent()) == 6
