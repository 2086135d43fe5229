"""Stand-ins on loopback for what a CI service gives a job: a token to sign in, and comments."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BOT, TOKEN, MERGE = "github-actions[bot]", "job-token", "f" * 40


class PullRequest:
    """Number 7. It answers in the shapes of both services."""

    def __init__(self):
        self.comments, self.commit, self.tokens, self.url = [], "a" * 40, 0, ""
        """Each comment is its author and its text."""

    def answer(self, method, path, body):
        text = body and (
            body.get("body") or body.get("content") or body.get("comments", [{}])[0].get("content")
        )
        numbered = list(enumerate(self.comments))
        if path == "/id-token":
            self.tokens += 1
            return dict.fromkeys(("value", "oidcToken"), f"id-token-{self.tokens}")
        if path == "/_apis/connectionData":
            return {"authenticatedUser": {"id": BOT}}
        if path == f"/repos/shop/fleet/commits/{MERGE}/pulls":
            return [{"number": 7, "merge_commit_sha": MERGE, "head": {"sha": self.commit}}]
        if path.startswith("/repos/shop/fleet/commits/"):
            return []
        if path == "/shop/_apis/git/repositories/fleet/pullrequestquery":
            found = [{"pullRequestId": 7, "lastMergeSourceCommit": {"commitId": self.commit}}]
            return {"results": [{MERGE: found} if body["queries"][0]["items"] == [MERGE] else {}]}
        if method == "PATCH" and (found := re.search(r"(issues/comments|7/threads)/(\d+)", path)):
            self.comments[int(found[2])] = (BOT, text)
            return {}
        if method == "POST" and path.endswith(("issues/7/comments", "pullRequests/7/threads")):
            self.comments.append((BOT, text))
            return {}
        if path == "/repos/shop/fleet/issues/7/comments":
            return [{"id": n, "user": {"login": who}, "body": said} for n, (who, said) in numbered]
        if path == "/shop/_apis/git/repositories/fleet/pullRequests/7/threads":
            threads = [
                {"id": n, "comments": [{"id": 1, "author": {"id": who}, "content": said}]}
                for n, (who, said) in numbered
            ]
            return {"value": threads}
        return None

    def variables(self, service, task):
        """What the service sets in a job, and the values of the expressions in its `env`."""
        if service == "github":
            given = {
                "GITHUB_API_URL": self.url,
                "GITHUB_REPOSITORY": "shop/fleet",
                "GITHUB_SHA": MERGE,
            }
            given |= {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/id-token?a=b"}
            return given | {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": TOKEN}, {
                "inputs.stack": "prod",
                "inputs.task": task,
                "github.token": TOKEN,
                "github.event.pull_request.number": "7" * (task == "review"),
                "github.event.pull_request.head.sha": self.commit * (task == "review"),
                "vars.AZURE_CLIENT_ID": "client",
                "vars.AZURE_TENANT_ID": "tenant",
            }
        given = {"SYSTEM_COLLECTIONURI": f"{self.url}/", "SYSTEM_TEAMPROJECTID": "shop"}
        given |= {"BUILD_REPOSITORY_ID": "fleet", "BUILD_SOURCEVERSION": MERGE}
        given |= {"SYSTEM_OIDCREQUESTURI": f"{self.url}/id-token"}
        given |= {
            f"AZURESUBSCRIPTION_{e}_ID": e.lower()
            for e in ("CLIENT", "TENANT", "SERVICE_CONNECTION")
        }
        if task == "review":
            given |= {
                "SYSTEM_PULLREQUEST_PULLREQUESTID": "7",
                "SYSTEM_PULLREQUEST_SOURCECOMMITID": self.commit,
            }
        return given, {
            "parameters.stack": "prod",
            "parameters.task": task,
            "System.AccessToken": TOKEN,
        }


@contextmanager
def pull_request():
    state = PullRequest()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
            signed = self.headers["Authorization"] == f"Bearer {TOKEN}"
            answer = (
                state.answer(self.command, self.path.partition("?")[0], body) if signed else None
            )
            self.send_response(404 if answer is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
