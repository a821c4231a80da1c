"""The web API that the scripts in node/ call, on loopback.

Some answers depend on how often it has been asked, so each script needs a server of its own.
"""

import json
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

USERS = [
    {"id": n, "name": name, "email": f"{name.lower()}@example.com", "active": n % 3 != 0}
    for n, name in enumerate(["Ann", "Bo", "Chloé", "Dev", "Eli", "Fay", "Gus"], 1)
]
ISSUES = [{"label": label} for label in ["bug", "docs", "bug", "feature", "bug"]]
ORDERS = [
    {"id": f"o{n}", "cents": 1250 * n, "createdAt": f"2025-0{1 + n // 2}-1{n}T10:00:00Z"}
    for n in range(1, 6)
]


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        page = int(query.get("page", 1))
        self.server.requests.append(url.path)
        attempt = self.server.requests.count(url.path)
        match url.path.split("/")[1:]:
            case ["users"]:
                self.reply({"data": USERS[3 * page - 3 : 3 * page], "total_pages": 3})
            case ["users", number] if int(number) <= len(USERS):
                self.reply(USERS[int(number) - 1])
            case ["issues"]:
                link = f'<{self.server.url}/issues?page={page + 1}>; rel="next"'
                self.reply(ISSUES[2 * page - 2 : 2 * page], 200, {"Link": link} if page < 3 else {})
            case ["orders"]:
                start = int(query.get("cursor", 0))
                cursor = str(start + 2) if start + 2 < len(ORDERS) else None
                self.reply({"items": ORDERS[start : start + 2], "next_cursor": cursor})
            case ["flaky"]:
                self.reply({"ready": attempt > 2}, 200 if attempt > 2 else 503)
            case ["limited"] if attempt == 1:
                self.reply({}, 429, {"Retry-After": "1"})
            case ["limited"]:
                self.reply({"quota": 99})
            case ["status", status]:
                self.reply({}, int(status))
            case ["slow"]:
                self.server.stopping.wait(30)
                self.close_connection = True
            case _:
                self.reply({"error": "not found"}, 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        kind = self.headers["Content-Type"]
        if self.path == "/upload":
            parts = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
            self.reply([describe(part) for part in parts.get_payload()], 201)
        else:
            self.reply({"type": kind, "auth": self.headers["Authorization"], "body": body.decode()})

    def reply(self, value, status=200, headers=()):
        body = json.dumps(value, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        for name, text in dict(headers).items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def describe(part):
    return {
        "field": part.get_param("name", header="Content-Disposition"),
        "file": part.get_filename(),
        "type": part["Content-Type"],
        "text": part.get_payload(),
    }
