import json

from tests.support.helpers import PASSING


def test_a_plan_is_carried_out_and_a_missing_job_fails_its_report(project, tmp_path):
    project.write({"test_a.py": PASSING}).configure()
    plan = json.loads(project.fa_ci(f"plan --repository a/b --format json --out {tmp_path}/plan").stdout)
    for job in plan["jobs"][:2]:  # the second has no test, which is no failure of the job
        assert project.fa_ci(f"job {tmp_path}/plan {job['id']} --out {tmp_path}/jobs/{job['id']}").code == 0
    assert project.fa_ci(f"report {tmp_path}/jobs").code == 0
    done = project.fa_ci(f"report {tmp_path}/jobs --plan {tmp_path}/plan")
    assert done.code == 1
    assert "mine on cuda12.8: no result arrived" in done.last_line
    assert project.fa_ci(f"report {tmp_path}/jobs --plan {tmp_path}/plan/plan.json").stdout == done.stdout
    assert project.fa_ci(f"report {tmp_path}/absent --plan {tmp_path}/plan").code == 1
    assert project.fa_ci(f"report {tmp_path}/jobs {tmp_path}/absent").code == 2
    assert project.write({"summary.md": "mine"}).fa_ci(f"report {tmp_path}/jobs --out .").code == 2
