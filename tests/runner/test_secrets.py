"""A secret that a job prints reaches no alert, ping or stored file."""

import subprocess

import pytest


@pytest.mark.parametrize(
    ("shell", "hidden"),
    [
        ("cat >&2 said; exit 1", "Tulip7731x"),
        ('echo "Fetching http://127.0.0.1/cron/Zq8vK2mT9xLw4RbN7cYd1FhJ6sPa3GeU" >&2; exit 1', "Zq8vK2mT9x"),
        ('set -x; false "$DBROOT"', "Kd93mQx7Lp20"),
    ],
)
def test_secrets_without_a_telling_name(cronward, webhook, pings, shell, hidden):
    (cronward.folder / "said").write_text("Could not run: mysqldump -ushop -pTulip7731x shop\n")
    (cronward.folder / ".env").write_text("DBROOT=Kd93mQx7Lp20vBn5Tz81\n")
    options = ("--env-file", ".env", "--alert", webhook.url, "--monitor", pings.url)
    cronward("run", "j", *options, "--shell", shell, stderr=subprocess.STDOUT)
    sent = repr([*webhook.wait(), *(request.body for request in pings.requests)])
    stored = b"".join(path.read_bytes() for path in cronward.state.rglob("*") if path.is_file())
    for place in (sent, stored.decode(errors="replace")):
        assert "***" in place
        assert hidden not in place
    assert "***" in cronward.last("j")["reason"]


def test_a_private_key_printed_in_pieces_is_masked_in_the_hang_alert(cronward, webhook):
    (cronward.folder / "key").write_text("MIIEowIBAAKCAQEA" * 4 + "\n")
    script = f"""
        echo '-----BEGIN PRIVATE KEY-----' >&2
        until grep -rqs 'KEY-----$' {cronward.state}; do sleep 0.05; done
        cat key >&2
        until [ -e j.go ]; do sleep 0.05; done
    """
    holder = cronward.start("run", "j", "--warn-after", "3s", "--alert", webhook.url, "--", "sh", "-c", script)
    (alert,) = webhook.wait()
    cronward.release("j")
    assert holder.wait() == 0
    assert "PRIVATE KEY-----\n***" in alert["message"]
