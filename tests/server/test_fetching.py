"""`fetch` in a confined worker, under a tenant's quotas."""

import threading

from tests.support.server import script
from tests.support.site import Handler, serve

PAGES, PAGE_BYTES = 60, 600_000


def test_pages_that_arrive_together_take_no_scratch_space(server):
    all_under_way = threading.Barrier(PAGES, timeout=30)

    class Together(Handler):
        def answer(self, request):
            self.start(200, [("Content-Length", PAGE_BYTES)])
            self.wfile.write(request.target.encode().ljust(PAGE_BYTES - 1))
            all_under_way.wait()
            self.server.stopping.wait(1)  # The job reads what has been sent.
            self.wfile.write(b".")

    source = f"""
        const one = async (_, n) => (await (await fetch(input + "/" + n)).text()).length
        return new Set(await Promise.all(Array.from({{ length: {PAGES} }}, one)))"""
    with serve(handler=Together) as site:
        allow = [f"net:{site.address}"]
        run = server.tenant(*allow, scratch="1MB").run(script(source, allow=allow), input=site.url)
    assert (run.get("error"), run["output"]) == (None, [PAGE_BYTES])
