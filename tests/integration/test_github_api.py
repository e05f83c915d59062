"""The REST client and what uses it, against a server on loopback."""

import io
import json
import zipfile

import pytest

from fa_ci.records.result import Result
from fa_ci.store.result_folder import ResultFolder
from tests.support.events import pull_request
from tests.support.github_server import Reply

DISPATCH = "POST /repos/acme/attention/actions/workflows/fa-ci.yml/dispatches"
RUNNERS = "GET /repos/acme/attention/actions/runners"
PLAN = "plan --repository acme/attention --platform rocm6.0"


def runner(*labels, status="online"):
    return {"id": 1, "name": "r", "os": "linux", "status": status, "labels": [{"name": each} for each in labels]}


def stored(folder, package="fa-kernels", verdict="passed"):
    folder.mkdir(parents=True, exist_ok=True)
    ResultFolder(folder).save(Result(1, verdict, "rocm6.0", package, "host", "emulated"))
    return folder / "result.json"


def test_dispatch_with_and_without_details_of_the_run(project, github):
    details = {"workflow_run_id": 9, "run_url": "https://example.com/api/9", "html_url": "https://example.com/runs/9"}
    github.routes["GET /repos/acme/attention"] = Reply(200, {"default_branch": "trunk"})
    github.routes[DISPATCH] = [Reply(200, details), Reply(204)]
    first = project.fa_ci("dispatch --repository acme/attention --triton 3.10 --input note=a=b")
    second = project.fa_ci("dispatch --repository acme/attention --branch v1")
    assert first.code == 0
    assert second.code == 0
    assert first.last_line.endswith("/runs/9")
    assert [(each.body["ref"], each.body["inputs"]) for each in github.sent("POST")] == [
        ("trunk", {"note": "a=b", "triton": "3.10"}),
        ("v1", {}),
    ]
    assert github.seen[0].headers["Authorization"] == "Bearer a-test-token"


def test_repository_dispatch(project, github):
    github.routes["POST /repos/a/b/dispatches"] = Reply(204)
    assert project.fa_ci("dispatch --repository a/b --event-type benchmark_flash_attention --tier full").code == 0
    assert github.seen[0].body == {"event_type": "benchmark_flash_attention", "client_payload": {"tier": "full"}}
    too_many = " ".join(f"--input key{n}=1" for n in range(11))
    assert project.fa_ci(f"dispatch --repository a/b --event-type x {too_many}").code == 2
    assert len(github.seen) == 1


@pytest.mark.parametrize(
    ("status", "message", "code", "advice"),
    [
        (401, "Bad credentials", 2, "expired"),
        (403, "Resource not accessible by integration", 2, "permission"),
        (404, "Not Found", 2, "names"),
        (422, 'Unexpected inputs provided: ["a-test-token"]', 2, "inputs"),
        (502, "Server Error", 3, "later"),
    ],
)
def test_a_refusal_is_explained_and_a_dispatch_is_never_sent_twice(project, github, status, message, code, advice):
    github.routes[DISPATCH] = Reply(status, {"message": message, "status": str(status)})
    done = project.fa_ci("dispatch --repository acme/attention --branch main")
    assert done.code == code
    assert len(github.seen) == 1
    assert f"{status} {message[:9]}" in done.stderr
    assert advice in done.stderr
    assert "a-test-token" not in done.output


def test_a_label_that_no_runner_has_fails_the_plan(project, github):
    project.write({"fa-ci.yaml": "runners: [{repository: acme/*, labels: [self-hosted, rocm]}]"})
    others = [runner("self-hosted", "cuda"), runner("rocm")] * 110
    github.routes[RUNNERS] = github.paged(others, "runners")
    done = project.fa_ci(PLAN)
    assert done.code == 3
    assert "self-hosted, rocm" in done.stderr
    github.routes[RUNNERS] = github.paged([*others, runner("Self-Hosted", "ROCm", status="offline")], "runners")
    done = project.fa_ci(PLAN)
    assert done.code == 0
    assert "is offline" in done.stdout
    github.routes[RUNNERS] = github.paged([], "runners")
    github.routes["GET /orgs/acme/actions/runners"] = github.paged([runner("self-hosted", "rocm")], "runners")
    assert project.fa_ci(PLAN).code == 0
    github.routes = {RUNNERS: Reply(403, {"message": "Resource not accessible by integration"})}
    done = project.fa_ci(PLAN)
    assert done.code == 0
    assert "cannot list" in done.stdout


@pytest.mark.parametrize(("base", "expected", "excuses"), [("a" * 40, "1", True), ("f" * 40, "2", False)])
def test_the_baseline_is_the_bases_own_run_and_never_a_forks(project, github, tmp_path, base, expected, excuses):
    def artifact(number, commit, branch="main", origin=5, expired=False):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.write(stored(tmp_path / "made", str(number)), "runs/1/result.json")
            archive.writestr("../../runs/1/unasked.py", "")
        github.routes[f"GET /repos/acme/attention/actions/artifacts/{number}/zip"] = Reply(200, packed.getvalue())
        run = {
            "id": number,
            "repository_id": 5,
            "head_repository_id": origin,
            "head_branch": branch,
            "head_sha": commit,
        }
        return {"id": number, "name": "fa-ci-pr", "expired": expired, "workflow_run": run}

    listed = [artifact(5, base, origin=6), artifact(4, base, expired=True), artifact(3, "c" * 40, "other")]
    listed += [artifact(2, "d" * 40), artifact(1, "a" * 40)]
    github.routes["GET /repos/acme/attention/actions/artifacts"] = github.paged(listed, "artifacts")
    event = pull_request()
    event["pull_request"]["base"]["sha"] = base
    project.write({"event.json": json.dumps(event)})
    done = project.fa_ci(
        "plan --repository acme/attention --event event.json --fetch-baseline --format json --out {out}"
    )
    (file,) = [file for file in (done.folder / "baseline").rglob("*") if file.is_file()]
    assert json.loads(file.read_text())["package"] == expected
    assert json.loads(done.stdout)["baseline_is_base"] == excuses


def test_one_comment_is_kept_up_to_date_where_the_token_can_write(project, github, tmp_path):
    root = "/repos/acme/attention"
    project.write({"event.json": json.dumps(pull_request()), "fa-ci.yaml": "matrices: {pr: [{platform: rocm6.0}]}"})
    project.fa_ci(f"plan --repository acme/attention --event event.json --out {tmp_path}/plan")
    report = f"report {stored(tmp_path / 'run')} --plan {tmp_path}/plan --comment"
    comments = [{"id": n, "body": "<!-- fa-ci-pr -->", "user": {"login": "x", "type": "User"}} for n in range(150)]
    github.routes = {
        f"GET {root}/pulls/7": Reply(200, {"head": {"sha": "b" * 40}}),
        f"GET {root}/issues/7/comments": github.paged(comments),
        "GET /user": Reply(403, {"message": "Resource not accessible by integration"}),
        f"POST {root}/issues/7/comments": [Reply(403, {"message": "Not accessible"}), Reply(201, {"id": 999})],
        f"PATCH {root}/issues/comments/999": Reply(200, {"id": 999}),
    }
    refused, made = project.fa_ci(report), project.fa_ci(report)
    assert refused.code == 0
    assert "No comment was made" in refused.stderr
    assert made.code == 0
    comments.append({"id": 999, "user": {"login": "github-actions[bot]", "type": "Bot"}} | github.sent("POST")[1].body)
    stored(tmp_path / "run", verdict="failed")
    assert project.fa_ci(report).code == 1
    github.routes[f"GET {root}/pulls/7"] = Reply(200, {"head": {"sha": "c" * 40}})
    assert "newer commit" in project.fa_ci(report).stderr
    (update,) = github.sent("PATCH")
    assert len(github.sent("POST")) == 2
    assert "## FAILED" in update.body["body"]
