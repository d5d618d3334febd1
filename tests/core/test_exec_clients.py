import pytest

from cronward.core.exec_clients import exec_client_name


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
        ("docker run --rm app bundle exec rake", None),
        ("docker --debug run app bundle exec rake", None),
        ("kubectl logs -f exec", None),
        ("bundle exec docker", None),
        ("php sync.php docker exec", None),
        ("", None),
    ],
)
def test_exec_client_name(line, name):
    assert exec_client_name(line.split(" ")) == name
