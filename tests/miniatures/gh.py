"""A stand-in for `gh release`, with the flags of gh 2.102. A release is a folder under GH_STATE."""

import argparse
import os
import shutil
import sys
from pathlib import Path

FLAGS = {
    "view": {"--json": {}, "--jq": {"choices": [".isDraft, .assets[].name"]}},
    "create": {
        "--draft": {"action": "store_true"},
        "--verify-tag": {"action": "store_true"},
        "--prerelease": {"action": "store_true"},
        "--title": {},
        "--notes-file": {},
    },
    "upload": {"--clobber": {"action": "store_true"}},
    "download": {"--pattern": {}, "--output": {}, "--dir": {}},
    "edit": {"--draft": {"choices": ["false"]}},
}
if sys.argv[1:] == ["--version"]:
    print("gh version", os.environ.get("GH_VERSION", "2.102.0"))
    sys.exit()
_, group, verb, *rest = sys.argv
assert group == "release"
parser = argparse.ArgumentParser(allow_abbrev=False)
for flag, options in {"--repo": {"required": True}, "tag": {}, "files": {"nargs": "*"}, **FLAGS[verb]}.items():
    parser.add_argument(flag, **options)
given = parser.parse_args(rest)
release = Path(os.environ["GH_STATE"], given.repo, given.tag)
assets, draft = release / "assets", release / "draft"

if verb == "create":
    assets.mkdir(parents=True)
    shutil.copy(given.notes_file, release / "notes.md")
    if given.draft:
        draft.touch()
    if given.prerelease:
        (release / "prerelease").touch()
elif not release.exists():
    sys.exit("release not found")
elif verb == "view":
    print(str(draft.exists()).lower(), *(path.name for path in assets.iterdir()), sep="\n")
elif verb == "download" and given.dir:
    shutil.copytree(assets, given.dir)
elif verb == "download":
    shutil.copyfile(assets / given.pattern, given.output)
elif verb == "edit":
    draft.unlink(missing_ok=True)
else:
    for argument in given.files:
        file = Path(argument.partition("#")[0])  # the rest is a label
        if file.name == os.environ.get("GH_FAILS_AT") or ((assets / file.name).exists() and not given.clobber):
            sys.exit(f"could not upload {file.name}")
        shutil.copy(file, assets)
