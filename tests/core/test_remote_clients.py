import shlex

import pytest

from cronward.core.remote_clients import remote_client


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("/usr/bin/docker exec -u www-data shop php sync.php", "docker exec"),
        ("docker --context prod container exec shop true", "docker exec"),
        ("docker compose -f a.yml --project-name=shop exec -T app true", "docker exec"),
        ("/usr/libexec/docker/cli-plugins/docker-compose compose exec app true", "docker-compose exec"),
        ("/usr/bin/python3 -s /usr/bin/podman-compose exec app true", "podman-compose exec"),
        ("kubectl -n shop exec deploy/app -- true", "kubectl exec"),
        ("k3s kubectl exec app -- true", "k3s exec"),
        ("oc rsh app true", "oc rsh"),
        ("kubectl run -i --rm once --image=shop", "kubectl run"),
        ("docker run --sig-proxy=false app", "docker run"),
        ("ssh db1 /opt/bin/report", "ssh"),
        ("/usr/bin/ssh -p 2222 -oBatchMode=yes app@db1 -i key -- 'cd /app && php sync.php -N -tt'", "ssh"),
        ("ssh db1 tar -tt -f old.tar", "ssh"),
        ("ssh -t db1 work", "ssh"),  # Under cron that gets no terminal.
        ("ssh db1", "ssh"),  # Its commands come on stdin.
        ("ssh db1 rsync -a /data/ /backup/", "ssh"),
        ("ssh db1 php sync.php --server=eu", "ssh"),
        ("ssh db1 report --server eu", "ssh"),
        ("ssh -tt db1 work", None),
        ("ssh -t db1 -t work", None),
        ("ssh -o 'RequestTTY force' db1 work", None),
        ("ssh -l app db1 rsync --server --sender -vlogDtpre.iLsfxC . /data", None),
        ("ssh db1 'sudo /usr/bin/rsync' --server -e.LsfxC . /data", None),
        ("ssh -o SendEnv=GIT_PROTOCOL git@example.com \"git-upload-pack 'shop.git'\"", None),
        ("/usr/bin/ssh -x -oForwardAgent=no -- db1 'scp -r -t /backup'", None),
        ("/usr/bin/ssh -x -s -- db1 sftp", None),
        ("ssh db1 borg serve --umask=077", None),
        ("ssh -- db1 docker system dial-stdio", None),
        ("ssh -W [db1]:22 bastion", None),
        ("ssh -fNL 3306:localhost:3306 db1", None),
        ("ssh -V", None),
        ("rsync -e ssh /data db1:/backup", None),
        ("kubectl logs -f exec", None),
        ("lxc start app", None),
        ("bundle exec docker", None),
        ("php sync.php docker exec", None),
        ("", None),
    ],
)
def test_clients_that_pass_no_signal_on(line, name):
    client = remote_client(shlex.split(line))
    assert (client and (client.name, client.passes_on_term)) == (name and (name, False))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("docker run --rm app bundle exec rake", "docker run"),
        ("docker --debug run app bundle exec rake", "docker run"),
        ("docker compose -f a.yml run --rm app true", "docker run"),
        ("docker start -a report", "docker start"),
        ("docker-compose up report", "docker-compose up"),
        ("podman container run app", "podman run"),
    ],
)
def test_clients_that_pass_sigterm_on(line, name):
    client = remote_client(line.split())
    assert (client.name, client.passes_on_term) == (name, True)


def test_ssh_names_the_host_and_no_login():
    assert remote_client(["ssh", "ssh://app:secret@db1", "work"]).place == "on db1"
