"""Whose a container or an image is. Many homes, on many machines, may share one engine."""

from contextlib import suppress
from typing import Any

import docker
from docker.errors import APIError

from proofmill.sandbox import cache

LABEL = "dev.proofmill"
HOME_LABEL = f"{LABEL}.home"
_LEASE_LABEL = f"{LABEL}.lease"


def container_labels(kind: str) -> dict[str, str]:
    return {LABEL: kind, HOME_LABEL: cache.home_id(), _LEASE_LABEL: cache.lease()}


def own_image(repository: str, key: str) -> str:
    """This home's name for an image. Removing it takes nothing from another home."""
    return f"{repository}:{key}-{cache.home_id()}"


def adopt_image(client: docker.DockerClient, repository: str, key: str) -> str | None:
    """The id of the image that any home has built for this key, now under our name too."""
    for image in client.api.images(f"{repository}:{key}*"):
        with suppress(APIError):  # Its last owner may be removing it.
            client.api.tag(image["Id"], repository, own_image(repository, key).partition(":")[2])
            return str(image["Id"])
    return None


def own_containers(client: docker.DockerClient) -> list[dict[str, Any]]:
    return list(
        client.api.containers(all=True, filters={"label": f"{HOME_LABEL}={cache.home_id()}"})
    )


def orphans(client: docker.DockerClient) -> list[str]:
    """This home's containers whose process has gone, as one killed between create and start."""
    containers, own = own_containers(client), cache.lease()
    with cache.gate():
        alive = {own, *cache.other_leases()}
    return [c["Id"] for c in containers if c["Labels"].get(_LEASE_LABEL) not in alive]


def remove_orphans(client: docker.DockerClient) -> None:
    for container in orphans(client):
        with suppress(APIError):
            remove_container(client, container)


def remove_container(client: docker.DockerClient, container: str) -> None:
    try:
        client.api.remove_container(container, force=True, v=True)
    except APIError as error:
        if error.status_code not in (404, 409):  # The engine has removed it, or is about to.
            raise
