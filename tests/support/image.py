"""A podman image for cibuildwheel that needs no registry. It borrows the host's /usr, read-only."""

import subprocess
import tarfile
from pathlib import Path

from support.sandbox import write_files
from support.wheels import python_312, venv_with

NAME = "localhost/tt-wheels-test:latest"


def make_image(folder, env):
    """Import the image into a store under `folder`, and return the settings that lead podman there."""
    root, python = folder / "root", python_312().resolve()
    pythons = root / "opt/python"
    venv_with(pythons / "cp312-cp312", "build", "pip", "setuptools", "setuptools-scm")
    (pythons / "cp39-cp39").symlink_to("cp312-cp312")  # cibuildwheel's own helpers run on this one
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    write_files(root, {"tmp/.keep": "", "etc/passwd": "root:x:0:0::/root:/bin/sh\n", "etc/group": "root:x:0:\n"})
    with tarfile.open(folder / "root.tar", "w") as archive:
        archive.add(root, ".")

    shared = ["/usr", "/etc/alternatives", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld.so.cache", "/var/lib/dpkg"]
    shared += [str(python.parents[1])] * (not python.is_relative_to("/usr"))
    containers = f"""
        [containers]
        netns = "none"
        volumes = {[f"{path}:{path}:ro" for path in shared if Path(path).exists()]}
        default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]  # podman's own may be above the host's
        [engine]
        runtime = "runc"  # crun refuses hybrid cgroups
        cgroup_manager = "cgroupfs"
        events_logger = "file"
    """
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    write_files(folder, {"containers.conf": containers, "storage.conf": storage})
    settings = {
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "CIBW_CONTAINER_ENGINE": "podman; create_args: --network=none --pull=never; disable_host_mount: true",
        "CIBW_BUILD_FRONTEND": "build; args: --no-isolation",
    }
    path = "--change=ENV PATH=/usr/sbin:/usr/bin"
    subprocess.run(["podman", "import", "--quiet", path, folder / "root.tar", NAME], env=env | settings, check=True)
    return settings
