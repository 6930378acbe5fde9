"""A PEP 517 backend with no requirements, so that a test builds in a moment and offline. It ships src/."""


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    # Here, so that the hooks which it does not have are answered sooner.
    import base64
    import hashlib
    import os
    import runpy
    import tomllib
    import zipfile
    from pathlib import Path

    if Path("before.py").exists():
        runpy.run_path("before.py")
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    version = os.environ.get("VLLM_VERSION_OVERRIDE", project["version"])
    stem = f"{project['name'].replace('-', '_')}-{version}"
    files = {str(path.relative_to("src")): path.read_bytes() for path in Path("src").rglob("*") if path.is_file()}
    fields = ["Metadata-Version: 2.1", f"Name: {project['name']}", f"Version: {version}", "X-Unknown: kept"]
    fields += [f"License: {project.get('license', 'MIT')}"]
    fields += [f"Requires-Dist: {line}" for line in project["dependencies"]]
    files[f"{stem}.dist-info/METADATA"] = "\n".join([*fields, "", "Requires-Dist: this is prose"]).encode()
    files[f"{stem}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    if Path("entry_points.txt").exists():
        files[f"{stem}.dist-info/entry_points.txt"] = Path("entry_points.txt").read_bytes()
    with zipfile.ZipFile(Path(wheel_directory, f"{stem}-py3-none-any.whl"), "w") as archive:
        record = ""
        for name, data in files.items():
            archive.writestr(name, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{len(data)}\n"
        archive.writestr(f"{stem}.dist-info/RECORD", f"{record}{stem}.dist-info/RECORD,,\n")
    return f"{stem}-py3-none-any.whl"
